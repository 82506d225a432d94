"""`--preset node`: queries for node_exporter's metrics. No text of a label goes into them."""

from itertools import pairwise
from statistics import median

from streamer._sources.prometheus.api import Api

PROBE = "node_memory_MemTotal_bytes"
_USUAL_SCRAPE = 60.0  # Prometheus's default
_MOUNTS = '{fstype!~"tmpfs|ramfs|overlay|squashfs|nsfs|devtmpfs|fuse.*|iso9660"}'
_DISKS = '{device!~"(loop|ram|sr|fd|zram)[0-9]*"}'
_INTERFACES = '{device!~"lo|(veth|cali|cni|docker|br-|lxc|tap|vnet|ifb).*"}'
_GAUGES = {
    "system.load1": "node_load1",
    "processes.running": "node_procs_running",
    "processes.blocked": "node_procs_blocked",
}
_COUNTERS = {
    "diskio.read_bytes": f"node_disk_read_bytes_total{_DISKS}",
    "diskio.write_bytes": f"node_disk_written_bytes_total{_DISKS}",
    "diskio.busy": f"node_disk_io_time_seconds_total{_DISKS}",
    "net.bytes_recv": f"node_network_receive_bytes_total{_INTERFACES}",
    "net.bytes_sent": f"node_network_transmit_bytes_total{_INTERFACES}",
    "net.err_in": f"node_network_receive_errs_total{_INTERFACES}",
    "net.err_out": f"node_network_transmit_errs_total{_INTERFACES}",
    "kernel.context_switches": "node_context_switches_total",
    "kernel.forks": "node_forks_total",
    "kernel.oom_kills": "node_vmstat_oom_kill",
}
_SHARES_USED = {  # what is left, and the whole
    "mem.used_percent": ("node_memory_MemAvailable_bytes", PROBE),
    "swap.used_percent": ("node_memory_SwapFree_bytes", "node_memory_SwapTotal_bytes"),
    "disk.used_percent": (f"node_filesystem_avail_bytes{_MOUNTS}", "node_filesystem_size_bytes"),
    "disk.inodes_percent": (f"node_filesystem_files_free{_MOUNTS}", "node_filesystem_files"),
}


def scrape_interval(api: Api) -> float:
    """The median over the exporters, in seconds."""
    for span in ("3m", "1h"):
        times = [[time for time, _ in it.values] for it in api.instant(f"{PROBE}[{span}]").series()]
        if gaps := [later - time for some in times for time, later in pairwise(some)]:
            return max(round(median(gaps), 1), 0.1)
    return _USUAL_SCRAPE


def node_queries(step: float, scrape: float) -> dict[str, str]:
    """Each looks back over just two or three scrapes, so a host that has gone gives no value.

    `rate` would guess at the part of its range without samples, and so is for long steps only.
    """
    span = f"[{round(1000 * max(3 * scrape, step + scrape))}ms]"

    def last(metric: str) -> str:
        return f"last_over_time({metric}{span})"

    def rate(metric: str) -> str:
        return f"{'rate' if step > 2 * scrape else 'irate'}({metric}{span})"

    def cpu(modes: str) -> str:
        return f"sum without (cpu, mode) ({rate(f'node_cpu_seconds_total{{{modes}}}')})"

    states = ("user", "system", "iowait", "steal", "idle")
    queries = {f"cpu.usage_{it}": f"100 * {cpu(f'mode={it!r}')} / {cpu('')}" for it in states}
    for name, (left, whole) in _SHARES_USED.items():
        queries[name] = f"100 - 100 * {last(left)} / {last(whole)}"
    queries |= {name: last(metric) for name, metric in _GAUGES.items()}
    return queries | {name: rate(metric) for name, metric in _COUNTERS.items()}
