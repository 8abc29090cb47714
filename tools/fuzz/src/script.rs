// SPDX-License-Identifier: GPL-2.0

//! Reading an input as a series of values. With `TRACE` in the environment, each is printed.

use std::{
    env,
    fmt::Debug,
    iter, //
};

use arbitrary::{
    Arbitrary,
    Unstructured, //
};

const MAX_STEPS: usize = 250;

pub(crate) struct Script<'a> {
    input: Unstructured<'a>,
    trace: bool,
}

impl<'a> Script<'a> {
    pub(crate) fn new(data: &'a [u8]) -> Self {
        Self {
            input: Unstructured::new(data),
            trace: env::var_os("TRACE").is_some(),
        }
    }

    pub(crate) fn take<T: Arbitrary<'a> + Debug>(&mut self) -> T {
        let value = T::arbitrary(&mut self.input).expect("missing bytes count as zeros");
        if self.trace {
            eprintln!("{value:?}");
        }
        value
    }

    pub(crate) fn steps<T: Arbitrary<'a> + Debug>(
        mut self,
    ) -> impl Iterator<Item = T> + use<'a, T> {
        iter::from_fn(move || (!self.input.is_empty()).then(|| self.take())).take(MAX_STEPS)
    }
}
