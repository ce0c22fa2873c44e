crun_enabled: true
gvisor_enabled: true
containerd_tracing_enabled: true
