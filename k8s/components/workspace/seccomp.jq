# From a container runtime's default seccomp profile, makes one under which bubblewrap can build its sandbox.
.syscalls += [{names: ["clone", "unshare", "mount", "umount2", "pivot_root", "sethostname"], action: "SCMP_ACT_ALLOW"}]
