#!/usr/bin/env bash
# Two torchrun nodes in network namespaces of their own, joined by a virtual cable. They train
# CartPole; then again, with the second node's rank killed on the way. Needs root and iproute2.
set -euo pipefail
python=${PYTHON:-python}
work=$(mktemp -d)
nodes=("paceline$$a" "paceline$$b")
trap 'for node in "${nodes[@]}"; do ip netns del "$node"; done; rm -r "$work"' EXIT

for node in "${nodes[@]}"; do ip netns add "$node"; done
ip link add cable netns "${nodes[0]}" type veth peer name cable netns "${nodes[1]}"
for rank in 0 1; do
  ip -n "${nodes[rank]}" address add "10.77.0.$((rank + 1))/24" dev cable
  ip -n "${nodes[rank]}" link set cable up
  ip -n "${nodes[rank]}" link set lo up
done

start() {  # the name of the run; each node works in a folder of its own
  agents=()
  for rank in 0 1; do
    mkdir -p "$work/node$rank"
    ip netns exec "${nodes[rank]}" env -C "$work/node$rank" GLOO_SOCKET_IFNAME=cable \
      "$python" -m entry.torchrun --nnodes 2 --node-rank "$rank" --max-restarts 1 \
      --master-addr 10.77.0.1 --master-port 29500 --local-addr "10.77.0.$((rank + 1))" \
      -m entry.onpolicy env=cartpole runner=distributed checkpoint.every_env_steps=1024 \
      hydra.run.dir="$1" &
    agents+=($!)
  done
}
finish() { for agent in "${agents[@]}"; do wait "$agent"; done; }

start whole
finish
start killed
until [ -e "$work/node0/killed/checkpoints/previous.pt" ]; do kill -0 "${agents[0]}"; sleep 0.05; done
kill -KILL "$(pgrep --parent "${agents[1]}")"
finish
"$python" - "$work/node0" <<'PYTHON'
import sys, torch
a, b = (torch.load(f"{sys.argv[1]}/{run}/checkpoints/last.pt")["model"] for run in ("whole", "killed"))
print("Identical weights after the restart:", all(torch.equal(a[key], b[key]) for key in a))
PYTHON
