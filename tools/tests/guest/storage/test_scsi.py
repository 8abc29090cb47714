# SPDX-License-Identifier: GPL-2.0
"""SCSI over RDMA: iSER and SRP, each against the kernel's own target."""

from contextlib import contextmanager
from pathlib import Path

from harness.lab import configfs
from harness.lab.configfs import backing_file, folder, link, setting, wait_for_disk
from harness.lab.programs import serve
from harness.lab.waiting import wait_for
from storage.disks import MIB, verify

LIO = configfs.ROOT / "target"
STORE = LIO / "core/fileio_0/disk"
SRP_PORT = 5555
IQN = "iqn.2003-01.org.example:rxe"


def target(node, modules, group, *steps):
    """A disk in the portal group `group`, whose other settings are `steps`."""
    image, size = "/tmp/scsi.img", 32 * MIB
    return configfs.configured(
        node,
        f"target_core_file sd_mod {modules}",
        backing_file(image, size),
        folder(STORE.parent),
        folder(STORE),
        setting(STORE / "control", f"fd_dev_name={image},fd_dev_size={size}"),
        setting(STORE / "enable", 1),
        *map(folder, (group.parent.parent, group.parent, group, group / "lun/lun_0")),
        link(group / "lun/lun_0/disk", STORE),
        *steps,
        setting(group / "enable", 1, restored=0),
    )


@contextmanager
def iser_session(node, portal, scratch):
    name = scratch / "initiator"
    name.write_text(f"InitiatorName={IQN}-host\n")
    Path("/run/lock/iscsi").mkdir(exist_ok=True)
    record = ["iscsiadm", "--mode=node", "--interface=iser", "-T", IQN, "--portal", portal]

    def listening(host):
        return "ISCSIADM" in host.run("ss", "-Hlx")

    with serve(node, ["iscsid", "--foreground", "--initiatorname", name], listening):
        node.run(*record, "--op=new")
        node.run(*record, "--login")
        try:
            yield
        finally:
            node.run(*record, "--logout")
            node.run(*record, "--op=delete")


@contextmanager
def srp_session(node, guid):
    ports = Path("/sys/class/srp_remote_ports")
    login = f"id_ext={guid},ioc_guid={guid},dest={node.ipv4}:{SRP_PORT}"
    node.shell(f"echo {login} >/sys/class/infiniband_srp/srp-{node.device}-1/add_target")

    def has_cqs():
        return "[ib_srp]" in node.run("rdma", "resource", "show", "cq")

    try:
        assert has_cqs()
        yield
    finally:
        for port in ports.iterdir():
            (port / "delete").write_text("1")
        wait_for(lambda: not any(ports.iterdir()), "the SRP port to go")
        # On Linux 7.2 the rest goes later, and ib_srp crashes if the target disconnects meanwhile.
        wait_for(lambda: not has_cqs(), "the SRP initiator to go")


def test_iser(single, tmp_path):
    group = LIO / "iscsi" / IQN / "tpgt_1"
    portal = f"{single.ipv4}:3260"
    settings = (
        folder(group / "np" / portal),
        setting(group / "np" / portal / "iser", 1),
        setting(group / "attrib/authentication", 0),
        setting(group / "attrib/generate_node_acls", 1),
        setting(group / "attrib/demo_mode_write_protect", 0),
    )
    with (
        target(single, "ib_isert ib_iser", group, *settings),
        iser_session(single, portal, tmp_path),
    ):
        verify(single, wait_for_disk(single, "/sys/class/iscsi_session/*/device/target*/*/block/*"))


def test_srp(single):
    gid = Path("/sys/class/infiniband", single.device, "ports/1/gids/0").read_text().strip()
    guid = gid.split(":")[4:]
    group = LIO / "srpt" / ":".join(guid) / "tpgt_1"
    initiator = group / "acls" / single.ipv4
    settings = (
        setting(LIO / "srpt/discovery_auth/rdma_cm_port", SRP_PORT, restored=0),
        folder(initiator),
        folder(initiator / "lun_0"),
        link(initiator / "lun_0/disk", group / "lun/lun_0"),
    )
    with target(single, "ib_srpt ib_srp", group, *settings), srp_session(single, "".join(guid)):
        disk = wait_for_disk(single, "/sys/class/srp_remote_ports/*/device/../target*/*/block/*")
        verify(single, disk)
