unpack containerd/containerd "$CONTAINERD" "containerd-$CONTAINERD-linux-$ARCH.tar.gz" -C $bin --strip-components 1
unpack kubernetes-sigs/cri-tools "$CRICTL" "crictl-v$CRICTL-linux-$ARCH.tar.gz" -C $bin
program runc "$files/github.com/opencontainers/runc/releases/download/v$RUNC/runc.$ARCH"

# Kubespray's 65535 open files may be more than a lab's host can have.
ctr oci spec | sed -E 's/"(hard|soft)": 1024/"\1": 16384/' | put 644 /etc/containerd/cri-base.json
put 640 /etc/containerd/config.toml <<END
version = 3
root = "/var/lib/containerd"
state = "/run/containerd"
oom_score = 0

[plugins."io.containerd.cri.v1.runtime"]
  max_container_log_line_size = 16384
  restrict_oom_score_adj = true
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
  discard_unpacked_layers = true
  [plugins."io.containerd.cri.v1.images".pinned_images]
    sandbox = "$pause"
  [plugins."io.containerd.cri.v1.images".registry]
    config_path = "/etc/containerd/certs.d"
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
After=network.target local-fs.target

[Service]
Type=notify
ExecStart=$bin/containerd
Delegate=yes
KillMode=process
Restart=always
RestartSec=5
TasksMax=infinity

[Install]
WantedBy=multi-user.target
END
systemctl -q enable --now containerd
echo "$images" | xargs -n 1 -P 3 crictl pull
