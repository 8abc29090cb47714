# SPDX-License-Identifier: GPL-2.0
"""Administration inside, with --root."""

from pathlib import Path

from running import RSH, bash, run


def test_without_it_the_command_has_no_privileges():
    assert b"not permitted" in run("rdma", "link", "delete", "rxe0").stderr


def test_root_has_no_more_rights_on_the_host():
    assert run("--root", "touch", "/run/roots/trixie/file").returncode == 1


def test_devices_and_namespaces_can_be_added():
    script = """
        modprobe --all rdma_rxe ib_uverbs nvme-rdma veth
        ip netns add other; ip link add va type veth peer name vb netns other
        rdma link add rxe1 type rxe netdev va; ibv_devices; unshare --user true"""
    assert "rxe1" in bash(script, "--root")


def test_nftables_and_tracing_see_the_traffic():
    script = f"""
        nft 'table inet t {{ chain c {{ type filter hook input priority 0;
            udp dport 4791 counter; }}; }}'
        echo 1 >/sys/kernel/tracing/events/rxe/enable
        {RSH} node2 rping -s -C 1 & retry rping -c -a node2 -C 1; wait $!
        nft list ruleset; cat /sys/kernel/tracing/trace"""
    text = bash(script, "--root", "--nodes=2")
    assert "counter packets" in text
    assert "counter packets 0 " not in text
    assert " rxe_" in text


def test_nvme_over_fabrics_joins_two_nodes():
    Path("target").write_text("""
        disk=$PWD/disk; cd /sys/kernel/config/nvmet
        mkdir -p subsystems/test/namespaces/1 ports/1
        echo 1 >subsystems/test/attr_allow_any_host
        (cd subsystems/test/namespaces/1
            printf %s "$disk" >device_path; echo 1 >buffered_io; echo 1 >enable)
        (cd ports/1; echo rdma >addr_trtype; echo ipv4 >addr_adrfam
            echo 10.0.0.2 >addr_traddr; echo 4420 >addr_trsvcid)
        ln -s "$PWD/subsystems/test" ports/1/subsystems""")
    script = f"""
        truncate -s 8M disk; head -c 8M /dev/urandom >data
        {RSH} node2 sh -e target
        nvme connect -t rdma -a 10.0.0.2 -s 4420 -n test
        retry test -b /dev/nvme0n1
        dd if=data of=/dev/nvme0n1 bs=1M oflag=direct
        dd if=/dev/nvme0n1 bs=1M iflag=direct | cmp - data"""
    bash(script, "--root", "--nodes=2")
    assert Path("disk").read_bytes() == Path("data").read_bytes()
