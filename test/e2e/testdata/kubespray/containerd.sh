name=containerd-$CONTAINERD-linux-$ARCH.tar.gz
unpack "$name" "github.com/containerd/containerd/releases/download/v$CONTAINERD/$name" -C $bin --strip-components 1
unpack "crictl-$CRICTL-linux-$ARCH.tar.gz" \
	"github.com/kubernetes-sigs/cri-tools/releases/download/v$CRICTL/crictl-v$CRICTL-linux-$ARCH.tar.gz" -C $releases
program runc "runc-$RUNC.$ARCH" "github.com/opencontainers/runc/releases/download/v$RUNC/runc.$ARCH"
# The lab has no nerdctl.
placeholder 755 $releases/nerdctl
tar -C $releases -czf "$releases/nerdctl-2.2.1-linux-$ARCH.tar.gz" nerdctl
chmod 755 $releases/nerdctl-*
install $releases/crictl $releases/nerdctl $bin
echo 'namespace = "k8s.io"' | put 644 /etc/nerdctl/nerdctl.toml

# The inventory asks for this many open files, since Kubespray's own numbers are more than a lab's host can have.
open_files=20000
ctr oci spec | sed -E "s/\"(hard|soft)\": 1024/\"\\1\": $open_files/" | put 644 /etc/containerd/cri-base.json
put 640 /etc/containerd/config.toml <<END
version = 3
root = "/var/lib/containerd"
state = "/run/containerd"
oom_score = 0
grpc = {max_recv_message_size = $((16 << 20)), max_send_message_size = $((16 << 20))}
debug = {level = "info", uid = 0, gid = 0}
metrics = {grpc_histogram = false}

[plugins."io.containerd.cri.v1.runtime"]
max_container_log_line_size = 16384
$(each '%s = false\n' enable_unprivileged_ports enable_unprivileged_icmp enable_selinux disable_apparmor)
$(each '%s = true\n' restrict_oom_score_adj disable_hugetlb_controller tolerate_missing_hugetlb_controller)

[plugins."io.containerd.cri.v1.runtime".containerd]
default_runtime_name = "runc"

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "/etc/containerd/cri-base.json"

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc.options]
SystemdCgroup = true
BinaryName = "$bin/runc"

[plugins."io.containerd.cri.v1.images"]
snapshotter = "overlayfs"
image_pull_progress_timeout = "5m"

[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "$pause"

[plugins."io.containerd.cri.v1.images".registry]
config_path = "/etc/containerd/certs.d"

[plugins."io.containerd.nri.v1.nri"]
disable = false
END
for prefix in $PREFIXES; do
	put 640 "/etc/containerd/certs.d/$prefix/hosts.toml" <<END
server = "$registry"
[host."$registry"]
  capabilities = ["pull","resolve"]
  skip_verify = false
  override_path = false
END
done
put 644 /etc/crictl.yaml <<END
runtime-endpoint: $socket
image-endpoint: $socket
timeout: 30
debug: false
END
put 644 /etc/systemd/system/containerd.service <<END
[Unit]
Description=containerd
After=network.target local-fs.target dbus.service

[Service]
Type=notify
ExecStartPre=-/sbin/modprobe overlay
ExecStart=$bin/containerd
Delegate=yes
KillMode=process
Restart=always
RestartSec=5
OOMScoreAdjust=-999
LimitNOFILE=$open_files
$(each '%s=infinity\n' TasksMax LimitNPROC LimitCORE LimitMEMLOCK)

[Install]
WantedBy=multi-user.target
END
mkdir /etc/systemd/system/containerd.service.d
systemctl -q enable --now containerd
echo "$images" | xargs -n 1 -P 3 crictl pull
