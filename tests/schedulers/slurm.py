"""A real Slurm: the controller on the login host, and two nodes with addresses of their own."""

import os
from pathlib import Path

from schedulers.hosts import Host, call, eventually

# The nodes claim more than this machine has, so that the scripts in jobs/ fit as they are.
_CONFIGURATION = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=2000
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
NodeName=node[1-2] CPUs=64 RealMemory=512000
PartitionName=main Nodes=ALL Default=YES State=UP LLN=YES
"""


class Slurm:
    def __init__(self, processes):
        folder = processes.folder
        configuration = folder / "slurm.conf"
        configuration.write_text(_CONFIGURATION.format(folder=folder))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # the nodes see no cgroups
        self.environment = os.environ | {"SLURM_CONF": str(configuration)}
        self.nodes = [Host("node1"), Host("node2")]

        munge = Path("/run/munge")
        munge.mkdir()
        call("mungekey", f"--keyfile={munge}/key")
        files = [f"--{name}-file={munge}/{name}" for name in ("key", "seed", "pid")]
        processes.start("munged", "munged", "--foreground", *files)
        eventually((munge / "pid").exists)
        processes.start("slurmctld", "slurmctld", "-D", "-c", env=self.environment)
        for node in self.nodes:
            processes.start(node.name, *node.command("slurmd", "-D"), env=self.environment)
        eventually(lambda: self.call("sinfo", "--noheader", "--format=%T %D") == "idle 2\n")

    def call(self, *command, **options):
        return call(*command, env=self.environment, **options)

    def queue(self):
        """The state of each job that has not ended, by its number."""
        return dict(map(str.split, self.call("squeue", "-h", "--format=%i %T").splitlines()))
