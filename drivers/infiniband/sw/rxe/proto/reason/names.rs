// SPDX-License-Identifier: GPL-2.0

//! How the values in a [`super::Reason`] are written.

use core::fmt::{
    Display,
    Formatter,
    Result, //
};

use crate::{
    access::{
        Access,
        Key, //
    },
    fault::Status,
    psn::Psn,
    qp::{
        Qpn,
        State,
        Transport, //
    },
    wire::PacketKind,
};

/// A key, and whether it has served as an L_Key or as an R_Key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyUse {
    /// In an SGE, or for the MR of a bind.
    Local(Key),
    /// In the peer's request, or for an invalidation.
    Remote(Key),
}

impl KeyUse {
    /// Returns the use of `key` for `access`.
    pub fn new(key: Key, access: Access) -> Self {
        match access.overlaps(Access::REMOTE.with(Access::FLUSH_PERSISTENT)) {
            true => Self::Remote(key),
            false => Self::Local(key),
        }
    }
}

impl Display for KeyUse {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match self {
            Self::Local(key) => write!(out, "lkey {key}"),
            Self::Remote(key) => write!(out, "rkey {key}"),
        }
    }
}

impl Display for Key {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        write!(out, "{:#x}", self.0)
    }
}

impl Display for Psn {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        write!(out, "{:#x}", self.get())
    }
}

impl Display for Qpn {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        self.get().fmt(out)
    }
}

impl Display for Access {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let mut separator = "";
        for (flag, name) in &[
            (Self::LOCAL_WRITE, "LOCAL_WRITE"),
            (Self::REMOTE_WRITE, "REMOTE_WRITE"),
            (Self::REMOTE_READ, "REMOTE_READ"),
            (Self::REMOTE_ATOMIC, "REMOTE_ATOMIC"),
            (Self::BIND, "MW_BIND"),
            (Self::FLUSH_GLOBAL, "FLUSH_GLOBAL"),
            (Self::FLUSH_PERSISTENT, "FLUSH_PERSISTENT"),
        ] {
            if self.allows(*flag) {
                write!(out, "{separator}IBV_ACCESS_{name}")?;
                separator = " | ";
            }
        }
        Ok(())
    }
}

macro_rules! names {
    ($($type:ty { $($variant:ident $name:literal)* })*) => {$(
        impl Display for $type {
            fn fmt(&self, out: &mut Formatter<'_>) -> Result {
                out.write_str(match self {
                    $(Self::$variant => $name,)*
                })
            }
        }
    )*};
}

names! {
    Transport { Rc "RC" Uc "UC" Ud "UD" }
    State {
        Reset "RESET"
        Init "INIT"
        Rtr "RTR"
        Rts "RTS"
        SendDrain "SQD"
        SendError "SQE"
        Error "ERR"
    }
    PacketKind {
        Send "SEND"
        Write "WRITE"
        Read "READ"
        CompareSwap "compare-and-swap"
        FetchAdd "fetch-and-add"
        Flush "FLUSH"
        AtomicWrite "ATOMIC_WRITE"
        ReadResponse "READ response"
        Ack "ACK"
        AtomicAck "atomic ACK"
        Cnp "CNP"
    }
    Status {
        Success "IBV_WC_SUCCESS"
        LocalLength "IBV_WC_LOC_LEN_ERR"
        LocalOperation "IBV_WC_LOC_QP_OP_ERR"
        LocalProtection "IBV_WC_LOC_PROT_ERR"
        Flushed "IBV_WC_WR_FLUSH_ERR"
        MwBind "IBV_WC_MW_BIND_ERR"
        BadResponse "IBV_WC_BAD_RESP_ERR"
        LocalAccess "IBV_WC_LOC_ACCESS_ERR"
        RemoteInvalidRequest "IBV_WC_REM_INV_REQ_ERR"
        RemoteAccess "IBV_WC_REM_ACCESS_ERR"
        RemoteOperation "IBV_WC_REM_OP_ERR"
        RetryExceeded "IBV_WC_RETRY_EXC_ERR"
        RnrRetryExceeded "IBV_WC_RNR_RETRY_EXC_ERR"
    }
}
