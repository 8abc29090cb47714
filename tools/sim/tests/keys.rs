// SPDX-License-Identifier: GPL-2.0

//! Each rule for using, invalidating, binding and registering a key.

use roce::{
    access::{
        Access,
        Key,
        KeyAttributes,
        PdId, //
    },
    key::{
        Bind, FastReg,
        Invalidator::{
            Consumer,
            Peer, //
        },
        KeyState,
        KeyType::{
            self,
            *, //
        },
        QpIdentity,
    },
    reason::{
        KeyUse,
        Reason, //
    },
};

const QP: QpIdentity = QpIdentity {
    pd_id: PdId(1),
    serial: 7,
};
const SIBLING: QpIdentity = QpIdentity { serial: 8, ..QP };
const OTHER_PD: QpIdentity = QpIdentity {
    pd_id: PdId(2),
    ..QP
};

const MR_KEY: Key = Key(0x100);
const MW_KEY: Key = Key(0x200);
const NEW_MR_KEY: Key = Key(0x155);
const NEW_MW_KEY: Key = Key(0x255);
const READ: Access = Access::REMOTE_READ;
const BINDABLE: Access = Access::BIND.with(Access::LOCAL_WRITE);
const MW_TYPES: [KeyType; 2] = [Type1Mw, Type2Mw(None)];

const BIND: Bind = Bind {
    address: 1010,
    length: 20,
    mr_key: MR_KEY,
    mw_key: NEW_MW_KEY,
    access: READ,
};
const FAST_REG: FastReg = FastReg {
    key: NEW_MR_KEY,
    access: READ,
    start: 1000,
    length: 100,
};

/// Returns a new MR or memory window for the addresses from 1000 to 1100.
fn new(key_type: KeyType, key: Key, access: Access) -> KeyState {
    KeyState::new(
        key_type,
        KeyAttributes {
            key,
            pd_id: QP.pd_id,
            access,
            start: 1000,
            length: 100,
        },
    )
}

fn mw(key_type: KeyType) -> KeyState {
    new(key_type, MW_KEY, Access::NONE)
}

/// Binds `window` to an MR that has `mr_access`.
fn bind(window: KeyState, request: Bind, mr_access: Access) -> Option<KeyState> {
    let mr = new(UserMr, MR_KEY, mr_access);
    window
        .bind(QP, &request, Some(&mr))
        .map(|(state, _)| state)
        .ok()
}

fn bound(key_type: KeyType) -> KeyState {
    bind(mw(key_type), BIND, BINDABLE).unwrap()
}

fn registered() -> KeyState {
    new(FastMr, MR_KEY, READ)
        .fast_register(QP, &FAST_REG, 100)
        .unwrap()
}

/// Returns whether `qp` can read a byte at address 1010 with the current key.
fn can_read(state: KeyState, qp: QpIdentity) -> bool {
    state
        .check(qp, state.attributes.key, 1010, 1, READ)
        .is_some()
}

#[test]
fn an_access_needs_the_whole_key_the_pd_the_rights_and_the_range() {
    let mr = new(UserMr, MR_KEY, READ);
    assert_eq!(mr.check(QP, MR_KEY, 1000, 100, READ), Some(0));
    assert_eq!(mr.check(SIBLING, MR_KEY, 1099, 1, Access::NONE), Some(99));
    assert_eq!(mr.check(QP, NEW_MR_KEY, 1000, 1, READ), None);
    assert_eq!(mr.check(OTHER_PD, MR_KEY, 1000, 1, READ), None);
    assert_eq!(mr.check(QP, MR_KEY, 1000, 1, Access::REMOTE_WRITE), None);
    for (address, length) in [(999, 1), (1000, 101), (1100, 1), (1001, u64::MAX)] {
        assert_eq!(mr.check(QP, MR_KEY, address, length, READ), None);
    }
}

#[test]
fn fast_mrs_and_memory_windows_start_invalid() {
    let types = [UserMr, DmaMr, FastMr, Type1Mw, Type2Mw(None)];
    let readable = types.map(|key_type| can_read(new(key_type, MR_KEY, READ), QP));
    assert_eq!(readable, [true, true, false, false, false]);
}

#[test]
fn a_bound_window_has_its_own_key_range_and_remote_rights() {
    let (mr, access) = (new(UserMr, MR_KEY, BINDABLE), READ.with(BINDABLE));
    for key_type in MW_TYPES {
        let (window, offset) = mw(key_type)
            .bind(QP, &Bind { access, ..BIND }, Some(&mr))
            .unwrap();
        assert_eq!((offset, window.attributes.access), (Some(10), READ));
        assert_eq!(window.check(QP, NEW_MW_KEY, 1015, 15, READ), Some(5));
        assert_eq!(window.check(QP, NEW_MW_KEY, 1015, 16, READ), None);
        assert_eq!(window.check(QP, MW_KEY, 1015, 1, READ), None);
    }
}

#[test]
fn the_key_of_a_window_is_no_l_key() {
    for window in MW_TYPES.map(bound) {
        assert_eq!(window.check(QP, NEW_MW_KEY, 1010, 1, Access::NONE), None);
    }
}

#[test]
fn type_1_serves_its_pd_and_type_2_only_the_qp_that_bound_it() {
    let readers =
        MW_TYPES.map(|key_type| [QP, SIBLING, OTHER_PD].map(|qp| can_read(bound(key_type), qp)));
    assert_eq!(readers, [[true, true, false], [true, false, false]]);
}

#[test]
fn only_a_window_of_the_same_pd_and_index_can_be_bound() {
    for window in MW_TYPES.map(mw) {
        assert!(window.check_bindable(SIBLING, &BIND).is_ok());
        assert!(window.check_bindable(OTHER_PD, &BIND).is_err());
        assert_eq!(
            bind(
                window,
                Bind {
                    mw_key: Key(0x300),
                    ..BIND
                },
                BINDABLE
            ),
            None
        );
    }
    for key_type in [UserMr, DmaMr, FastMr] {
        assert_eq!(bind(mw(key_type), BIND, BINDABLE), None);
    }
}

#[test]
fn type_2_must_be_invalidated_before_it_is_bound_again() {
    assert!(bind(bound(Type1Mw), BIND, BINDABLE).is_some());
    let window = bound(Type2Mw(None));
    assert_eq!(bind(window, BIND, BINDABLE), None);
    let free = window.invalidate(QP, NEW_MW_KEY, Consumer).unwrap();
    assert_eq!(bind(free, BIND, BINDABLE), Some(window));
}

#[test]
fn a_bind_of_length_zero_unbinds_type_1_and_is_refused_for_type_2() {
    let request = Bind {
        length: 0,
        mw_key: MW_KEY,
        ..BIND
    };
    let (window, offset) = bound(Type1Mw).bind(QP, &request, None).unwrap();
    assert_eq!(
        (window.valid, window.attributes.key, offset),
        (false, MW_KEY, None)
    );
    assert_eq!(bind(mw(Type2Mw(None)), request, BINDABLE), None);
}

#[test]
fn only_type_2_can_be_zero_based() {
    let request = Bind {
        access: READ.with(Access::ZERO_BASED),
        ..BIND
    };
    assert_eq!(bind(mw(Type1Mw), request, BINDABLE), None);
    let window = bind(mw(Type2Mw(None)), request, BINDABLE).unwrap();
    assert_eq!(window.check(QP, NEW_MW_KEY, 0, 20, READ), Some(0));
}

#[test]
fn the_mr_must_allow_binding_and_for_a_writable_window_local_writes() {
    for window in MW_TYPES.map(mw) {
        assert_eq!(bind(window, BIND, Access::LOCAL_WRITE.with(READ)), None);
        assert!(bind(window, BIND, Access::BIND).is_some());
        for access in [Access::REMOTE_WRITE, Access::REMOTE_ATOMIC] {
            assert_eq!(bind(window, Bind { access, ..BIND }, Access::BIND), None);
            assert!(bind(window, Bind { access, ..BIND }, BINDABLE).is_some());
        }
    }
}

#[test]
fn a_window_must_lie_in_a_userspace_mr_of_its_pd_that_is_not_zero_based() {
    let window = mw(Type1Mw);
    for request in [
        Bind {
            address: 999,
            ..BIND
        },
        Bind { length: 91, ..BIND },
        Bind {
            mr_key: NEW_MR_KEY,
            ..BIND
        },
    ] {
        assert_eq!(bind(window, request, BINDABLE), None);
    }
    assert_eq!(bind(window, BIND, BINDABLE.with(Access::ZERO_BASED)), None);
    assert_eq!(window.bind(QP, &BIND, None).ok(), None);
    let mut mr = new(UserMr, MR_KEY, BINDABLE);
    for key_type in [DmaMr, FastMr, Type1Mw] {
        assert_eq!(
            window
                .bind(QP, &BIND, Some(&KeyState { key_type, ..mr }))
                .ok(),
            None
        );
    }
    mr.attributes.pd_id = OTHER_PD.pd_id;
    assert_eq!(window.bind(QP, &BIND, Some(&mr)).ok(), None);
}

#[test]
fn only_fast_mrs_and_bound_type_2_windows_can_be_invalidated() {
    for by in [Consumer, Peer] {
        let invalidate = |state: KeyState, qp| state.invalidate(qp, state.attributes.key, by).ok();
        for state in [registered(), bound(Type2Mw(None))] {
            assert!(can_read(state, QP));
            assert!(!can_read(invalidate(state, QP).unwrap(), QP));
            assert_eq!(invalidate(state, OTHER_PD), None);
        }
        for state in [mw(UserMr), mw(DmaMr), bound(Type1Mw), mw(Type2Mw(None))] {
            assert_eq!(invalidate(state, QP), None);
        }
    }
}

#[test]
fn a_window_is_invalidated_only_with_its_key_and_through_its_qp() {
    for by in [Consumer, Peer] {
        let window = bound(Type2Mw(None));
        assert_eq!(window.invalidate(SIBLING, NEW_MW_KEY, by).ok(), None);
        assert_eq!(window.invalidate(QP, MW_KEY, by).ok(), None);
    }
}

#[test]
fn only_the_owner_can_invalidate_a_fast_mr_by_its_index_alone() {
    assert_eq!(registered().invalidate(QP, MR_KEY, Peer).ok(), None);
    assert_eq!(registered().invalidate(QP, MW_KEY, Consumer).ok(), None);
    let invalid = registered().invalidate(SIBLING, MR_KEY, Consumer).unwrap();
    assert_eq!(invalid.invalidate(QP, MR_KEY, Consumer).ok(), Some(invalid));
}

#[test]
fn fast_registration_needs_an_invalid_fast_mr_of_the_same_pd_and_index() {
    let mr = new(FastMr, MR_KEY, READ);
    assert_eq!(
        mr.fast_register(SIBLING, &FAST_REG, 100).ok(),
        Some(registered())
    );
    assert_eq!(mr.fast_register(OTHER_PD, &FAST_REG, 100).ok(), None);
    assert_eq!(
        mr.fast_register(
            QP,
            &FastReg {
                key: MW_KEY,
                ..FAST_REG
            },
            100
        )
        .ok(),
        None
    );
    for state in [
        registered(),
        new(UserMr, MR_KEY, READ),
        new(Type1Mw, MR_KEY, READ),
    ] {
        assert_eq!(state.fast_register(QP, &FAST_REG, 100).ok(), None);
    }
}

#[test]
fn fast_registration_covers_no_more_than_is_mapped_and_can_be_zero_based() {
    let request = FastReg {
        access: READ.with(Access::ZERO_BASED),
        ..FAST_REG
    };
    let mr = new(FastMr, MR_KEY, Access::NONE)
        .fast_register(QP, &request, 60)
        .unwrap();
    assert_eq!(mr.check(QP, NEW_MR_KEY, 0, 60, READ), Some(0));
    assert_eq!(mr.check(QP, NEW_MR_KEY, 0, 61, READ), None);
}

#[test]
fn nothing_can_be_done_with_a_destroyed_key() {
    let (mr, window) = (registered().destroyed(), bound(Type1Mw).destroyed());
    assert!(!can_read(mr, QP) && !can_read(window, QP));
    assert_eq!(mr.invalidate(QP, NEW_MR_KEY, Consumer).ok(), None);
    assert_eq!(mr.fast_register(QP, &FAST_REG, 100).ok(), None);
    assert_eq!(bind(window, BIND, BINDABLE), None);
}

#[test]
fn a_denial_names_the_rule_that_is_broken() {
    let (mr, key) = (new(UserMr, MR_KEY, READ), KeyUse::Remote(MR_KEY));
    let (missing, start, size) = (Access::REMOTE_WRITE, 1000, 100);
    assert_eq!(
        mr.denial(QP, MR_KEY, 1000, 1, missing),
        Reason::MissingAccess { key, missing }
    );
    assert_eq!(
        mr.denial(QP, MR_KEY, 1090, 18, READ),
        Reason::PastRegion { key, over: 8, size }
    );
    for address in [0, 999, 1100, u64::MAX] {
        let outside = Reason::OutsideRegion {
            key,
            address,
            start,
            size,
        };
        assert_eq!(mr.denial(QP, MR_KEY, address, 1, READ), outside);
    }
    assert_eq!(mr.denial(QP, NEW_MR_KEY, 1000, 1, READ).rule(), "old_key");
    let window = bound(Type2Mw(None));
    assert_eq!(
        window.denial(SIBLING, NEW_MW_KEY, 1010, 1, READ).rule(),
        "window_qp"
    );
    assert_eq!(
        window.denial(QP, NEW_MW_KEY, 1010, 1, Access::NONE).rule(),
        "window_as_lkey"
    );
}

#[test]
fn another_pd_learns_nothing_from_a_denial() {
    for state in [
        new(UserMr, MR_KEY, BINDABLE),
        registered(),
        bound(Type1Mw),
        bound(Type2Mw(None)),
    ] {
        for key in [MR_KEY, NEW_MR_KEY, MW_KEY, NEW_MW_KEY] {
            let (remote, local) = (KeyUse::Remote(key), KeyUse::Local(key));
            let no_key = Reason::NoKey { key: remote };
            assert_eq!(state.denial(OTHER_PD, key, 0, 1, READ), no_key);
            assert_eq!(state.invalidate(OTHER_PD, key, Consumer), Err(no_key));
            assert_eq!(
                state.check_bindable(
                    OTHER_PD,
                    &Bind {
                        mw_key: key,
                        ..BIND
                    }
                ),
                Err(no_key)
            );
            let mut window = mw(Type1Mw);
            window.attributes.pd_id = OTHER_PD.pd_id;
            let bound = window.bind(
                OTHER_PD,
                &Bind {
                    mr_key: key,
                    ..BIND
                },
                Some(&state),
            );
            assert_eq!(bound, Err(Reason::NoKey { key: local }));
        }
    }
}
