# Three hosts on a bridge: `head`, where the tests run, and the namespaces `node1` and `node2`.
mount -t tmpfs tmpfs /run
hostname head
printf '127.0.0.1 localhost\n10.77.0.10 head\n10.77.0.1 node1\n10.77.0.2 node2\n' >"$STATE/hosts"
mount --bind "$STATE/hosts" /etc/hosts

ip link set lo up
ip link add lan type bridge
ip address add 10.77.0.10/24 dev lan
ip link set lan up
for number in 1 2; do
    node=node$number
    ip netns add $node
    ip link add $node type veth peer name lan netns $node
    ip link set $node master lan up
    ip -n $node address add 10.77.0.$number/24 dev lan
    ip -n $node link set lo up
    ip -n $node link set lan up
done
