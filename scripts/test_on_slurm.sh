#!/usr/bin/env bash
# Starts a one-node Slurm on loopback, runs the tests marked `slurm` on it, and stops it.
# It needs Debian's slurm-wlm and munge, and uses neither their services nor their configuration.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH="$PATH:/usr/sbin"

host=$(hostname -s)
# Slurm's daemons bind to the address of the host's name, and to no other.
if getent ahosts "$(hostname)" | grep -qv '^127\.'; then
  echo "$(hostname) has an address beyond loopback. Map it to 127.0.1.1 in /etc/hosts." >&2
  exit 2
fi

state=$(mktemp -d)
chmod 755 "$state"
daemons=()
stop() {
  scancel --me 2>/dev/null || true
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$state"
}
trap stop EXIT

export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<CONF
ClusterName=detcheck
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 State=UNKNOWN
PartitionName=first Nodes=ALL Default=YES
PartitionName=second Nodes=ALL
CONF
mkdir "$state/state" "$state/spool"

mungekey --create --keyfile="$state/munge.key"
munged --foreground --key-file="$state/munge.key" --socket="$state/munge.socket" \
  --pid-file="$state/munged.pid" --seed-file="$state/munged.seed" 2>"$state/munged.log" &
daemons+=($!)
for _ in $(seq 50); do [ -S "$state/munge.socket" ] || sleep 0.1; done
for daemon in slurmctld slurmd; do
  "$daemon" -D 2>"$state/$daemon.log" &
  daemons+=($!)
done
for _ in $(seq 30); do
  [ "$(sinfo --noheader --partition=first --format=%T 2>/dev/null)" = idle ] && ready=yes && break
  sleep 1
done
if [ -z "${ready:-}" ]; then
  tail "$state"/*.log >&2
  exit 2
fi

DETCHECK_TEST_SLURM_PIDS="${daemons[*]}" pytest -m slurm tests/commands/test_submit.py "$@"
