# slurmctld on head, and a slurmd on each node. No job ever starts in the partition `closed`.
mkdir -m 755 /run/munge
mkdir "$STATE"/{slurmctld,node1,node2}
mungekey --create --keyfile "$STATE/munge.key"
munged --force --key-file "$STATE/munge.key" --seed-file "$STATE/munge.seed" \
    --log-file "$STATE/logs/munged"

export SLURM_CONF=$STATE/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=dfuzzy
SlurmctldHost=head
SlurmUser=root
AuthType=auth/munge
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
StateSaveLocation=$STATE/slurmctld
SlurmdSpoolDir=$STATE/%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile=$STATE/logs/slurmctld
SlurmdLogFile=$STATE/logs/slurmd-%n
NodeName=node[1-2] CPUs=1 RealMemory=2048
PartitionName=open Nodes=ALL Default=YES State=UP
PartitionName=closed Nodes=ALL State=DOWN
END
# slurmd loads a cgroup plugin even when nothing uses it, and version 2's needs systemd.
echo CgroupPlugin=cgroup/v1 >"$STATE/cgroup.conf"

slurmctld
for node in node1 node2; do
    nsenter --net=/run/netns/$node slurmd -N $node
done
