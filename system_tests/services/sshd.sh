# An sshd on each node and on the head's loopback, which lets in the key in $HOME/.ssh.
mkdir -m 700 "$HOME/.ssh" /run/sshd
ssh-keygen -q -t ed25519 -N '' -f "$HOME/.ssh/id_ed25519"
ssh-keygen -q -t ed25519 -N '' -f "$STATE/host_key"
echo "node1,node2,localhost $(cat "$STATE/host_key.pub")" >"$HOME/.ssh/known_hosts"

cat >"$STATE/sshd_config" <<END
HostKey $STATE/host_key
AuthorizedKeysFile $HOME/.ssh/id_ed25519.pub
PasswordAuthentication no
PermitUserRC no
StrictModes no
PidFile none
SetEnv PYTHONPATH=$PYTHONPATH HOME=$HOME TMPDIR=$TMPDIR
END
for node in node1 node2; do
    ip netns exec $node /usr/sbin/sshd -f "$STATE/sshd_config" -o "ListenAddress $node" \
        -E "$STATE/logs/sshd-$node"
done
/usr/sbin/sshd -f "$STATE/sshd_config" -o "ListenAddress 127.0.0.1" -E "$STATE/logs/sshd-head"
