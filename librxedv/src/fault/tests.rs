// SPDX-License-Identifier: GPL-2.0

//! Reading faults, and writing them again.

use super::*;

fn shown(text: &str) -> Result<String, String> {
    let faults = text.parse::<Faults>()?.faults;
    Ok(faults
        .iter()
        .map(Fault::to_string)
        .collect::<Vec<_>>()
        .join(" "))
}

#[test]
fn faults_are_read_as_people_write_them() {
    for (texts, clean) in [
        (
            "drop=1%|DROP=1%|drop 1%|drop = 1 %|\u{feff}drop=1.0%\r\n|loss=1%,out|drop=1\u{a0}%",
            "drop=1%",
        ),
        ("drop=.5%|drop=0.50%", "drop=0.5%"),
        ("drop=0.0001%", "drop=0.0001%"),
        ("drop=next|drop=1st|drop=first", "drop=1st"),
        ("drop=12th", "drop=12th"),
        ("drop=23rd|drop=23th", "drop=23rd"),
        ("drop=all,both|drop=100%,rx,tx", "drop=all,sent,received"),
        (
            "delay=5ms|delay=5 ms|delay=0.005s|delay=5MS,always",
            "delay=5ms,all",
        ),
        (
            "delay=1.5ms,2%,in|delay=received,2%,1500µs",
            "delay=1ms500us,2%,received",
        ),
        (
            "drop=1% delay=5ms|drop=1%,delay=5ms|drop=1%; delay=5ms;",
            "drop=1% delay=5ms,all",
        ),
        (
            "remote-access|remote_access|Remote\u{2013}Access=next|remote-access=both",
            "remote-access=1st",
        ),
        ("port-down=2s|port-down=2 seconds,now", "port-down=2s,now"),
        ("enomem=2nd,MR,qp", "enomem=2nd,qp,mr"),
        ("late-fetch", "late-fetch=1ms,all"),
    ] {
        for text in texts.split('|').chain([clean]) {
            assert_eq!(shown(text).as_deref(), Ok(clean), "{text:?}");
        }
    }
}

#[test]
fn a_mistake_is_named() {
    for (texts, cause) in [
        ("| |seed=1", "no fault is given"),
        ("dorp=1%|1%", "no fault is called"),
        (
            "drop=1% dorp=1%|drop=1%,5ms|rnr=qp|delay=soon",
            "it takes no",
        ),
        (
            "drop=5|drop=0.01|drop=0,5%|delay=5|delay=1,5ms",
            "lacks a unit",
        ),
        (
            "drop|drop=now|port-down=1%|late-fetch=3rd",
            "when it strikes",
        ),
        ("drop=101%|drop=-1%|drop=nan%|drop=%", "from 0% to 100%"),
        ("drop=0.00001%", "least share"),
        ("drop=0th", "starts at 1st"),
        ("drop=1%,3rd|delay=1ms,2ms", "not both"),
        ("delay|delay=1%", "needs a time"),
        ("delay=11s", "at most 10s"),
        ("delay=0ms|port-down=0s", "cannot be zero"),
        (
            "drop=1% seed|drop=1% seed=x|drop=1% seed=-1|drop=1% seed=1 seed=2",
            "one seed",
        ),
        (&"rnr ".repeat(17), "at most 16"),
    ] {
        for text in texts.split('|') {
            let error = shown(text).expect_err(text);
            assert!(error.contains(cause), "{text:?}: {error}");
        }
    }
}

#[test]
fn every_example_can_be_read() {
    for kind in KINDS {
        assert!(
            shown(&kind.examples.replace(" or ", " ")).is_ok(),
            "{}",
            kind.examples
        );
    }
}

#[test]
fn a_seed_is_reported_only_if_it_was_drawn_and_matters() {
    let read = |text: &str| text.parse::<Faults>().expect("it is valid");
    assert!(read("drop=1%").seed_is_drawn);
    assert!(!read("drop=3rd delay=1ms").seed_is_drawn);
    let given = read("seed=7 drop=1%");
    assert_eq!((given.seed, given.seed_is_drawn), (7, false));
}
