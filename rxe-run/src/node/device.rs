// SPDX-License-Identifier: GPL-2.0

//! Injecting faults into the node's RDMA device, and passing on its failures.

use std::{
    fs::File,
    sync::{
        Arc,
        Mutex, //
    },
    thread,
};

use anyhow::{
    anyhow,
    Context,
    Result, //
};
use rxedv::{
    Driver,
    Failure,
    Target, //
};

use crate::protocol::{
    Message,
    Outbox, //
};

/// Opens `rxe0`, which is the only device so far. The driver works while the file is open.
fn open() -> Result<(File, Driver)> {
    let path = "/dev/infiniband/uverbs0";
    let file = File::options().read(true).write(true).open(path);
    let file = file.context("cannot open rxe0")?;
    let driver = Driver::in_new_context(&file).context("cannot make a context on rxe0")?;
    Ok((file, driver))
}

pub fn inject(faults: Option<&str>) -> Result<()> {
    let Some(text) = faults else { return Ok(()) };
    let (_file, driver) = open()?;
    let faults = text.parse().map_err(|why| anyhow!("--inject: {why}"))?;
    driver.inject(Target::Device, &faults).context("--inject")
}

/// Sends each failure of the device to rxe-run.
pub struct Explainer {
    device: (File, Driver),
    /// The sequence of the last failure that has been sent.
    sent: Mutex<u64>,
    outbox: Outbox,
}

impl Explainer {
    pub fn start(outbox: &Outbox) -> Result<Arc<Self>> {
        let explainer = Arc::new(Self {
            device: open()?,
            sent: Mutex::new(0),
            outbox: outbox.clone(),
        });
        let own = explainer.clone();
        thread::spawn(move || loop {
            thread::sleep(Failure::POLL_INTERVAL);
            own.send_new();
        });
        Ok(explainer)
    }

    pub fn send_new(&self) {
        let mut sent = self.sent.lock().expect("a panic ends the program");
        // A command that runs as root may have removed the device.
        for failure in self.device.1.new_failures(&mut sent).unwrap_or_default() {
            self.outbox.send(Message::Explanation(failure.to_string()));
        }
    }
}
