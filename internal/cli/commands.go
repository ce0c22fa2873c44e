package cli

import (
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

type command struct {
	name, args     string
	summary, about string
	examples       []string
	sections       []section

	minArgs, maxArgs int // a maximum of -1 is none
	// needsDashes says that all arguments but the first must follow "--".
	needsDashes bool
	// isRun says that it ends with a recap. Any other command is a query.
	isRun bool
	// uses has the variables whose faults stop it, on the hosts that it reaches. Unset, those are all.
	uses    spec.Use
	reaches reach
	run     func(*call) error
}

// changing returns the flag sections of a command that changes hosts, after its own.
func changing(first ...section) []section {
	return append(first, changeFlags(), inventoryFlags(), connectionFlags(), outputFlags())
}

// installing is changing with --bundle, for a command that brings programs or images to hosts.
func installing(first ...section) []section {
	return changing(append(first, section{"Without the internet", []cli.Flag{
		value("bundle", "take programs, images and manifests from `FILE`, which \"spray bundle\" has made"),
	}})...)
}

// asking returns the flag sections of a command that connects to hosts and has no plan of changes, after its own.
func asking(first ...section) []section {
	return append(first, inventoryFlags(), connectionFlags(), outputFlags())
}

// commands returns all commands, in the order of the help. A name may have two words.
func commands() []*command {
	dead := repeatable("dead", "go on without these `HOSTS`, which cannot be reached, and which you have made sure are off")
	identity := repeatable("identity", "decrypt the backup with the private key in `FILE`, of age or SSH")
	keepPods := toggle("keep-pods", "restart none of your own workloads, and stop while they may depend on the old key")
	const carriesOn = " It takes a backup first. After an interruption the same command carries on."
	return []*command{{
		name: "cluster", summary: "Install a cluster, or bring one in line with the inventory",
		about: "It never changes a running cluster's Kubernetes version, and never removes a node. " +
			"On a terminal it asks before it restarts anything that is running.",
		examples: []string{"spray cluster -i hosts.yaml", "spray cluster --dry-run --exit-code", "spray cluster -e @kubelet.yml --limit kube_node"},
		sections: installing(), isRun: true, run: (*call).cluster,
	}, {
		name: "scale", summary: "Add the hosts that the inventory has and the cluster lacks",
		about:    "They may be workers, control planes or etcd members, and get the version that the cluster runs.",
		examples: []string{"spray scale -i hosts.yaml", "spray scale --limit worker4,worker5"},
		sections: installing(), isRun: true, run: (*call).scale,
	}, {
		name: "remove-node", args: "HOST...", maxArgs: -1, summary: "Take hosts out of the cluster, alive or dead",
		about: "It drains each host, takes it out of etcd, deletes its Node and resets it. " +
			"It refuses what would cost quorum or the last control plane.",
		examples: []string{"spray remove-node worker3", "spray remove-node -e node=cp1 -e reset_nodes=false --yes"},
		sections: changing(), isRun: true, run: (*call).removeNode,
	}, {
		name: "upgrade", args: "--to VERSION | --undo", summary: "Walk to a Kubernetes version, one minor at a time",
		about:    "It starts from what really runs, and shows its plan first. After an interruption the same command carries on.",
		examples: []string{"spray upgrade --to 1.34.3", "spray upgrade --undo", "spray upgrade --from 1.12.7 --to 1.15.3 --via 1.13.5,1.14.6 --dry-run"},
		sections: installing(own(
			value("to", "the `VERSION` to end at; 1.34 means the newest known patch (also -e kube_version=VERSION)"),
			repeatable("via", "the `VERSIONS` to pass through, one for each minor (default: the newest known patches)"),
			toggle("undo", "take the cluster back to where it was before the last hop"),
			value("from", "with --dry-run, plan from `VERSION` and contact no host"),
		)),
		isRun: true, run: (*call).upgrade,
	}, {
		name: "reset", summary: "Remove what spray installed",
		about:    "The cluster and all its data are lost. Your own files, firewall rules and backups stay.",
		examples: []string{"spray reset -i hosts.yaml", "spray reset --limit worker3 --yes"},
		sections: changing(), isRun: true, run: (*call).reset,
	}, {
		name: "etcd backup", args: "FILE", minArgs: 1, maxArgs: 1, summary: "Save etcd's data, and the keys that it needs, in one file",
		about: "FILE may be s3://BUCKET/KEY, or - for standard output. The backup is verified, and encrypted if the inventory has etcd_backup_recipients. " +
			"It gives full control of the cluster. No host is changed or locked.",
		examples: []string{"spray etcd backup prod.tar.gz", "spray etcd backup s3://backups/prod/"},
		uses:     spec.ForBackups, reaches: coreHosts,
		sections: asking(own(toggle("overwrite", "replace an earlier backup of that name"), toggle("dry-run", "only check that a backup can be taken", "C", "check"))),
		isRun:    true, run: (*call).etcdBackup,
	}, {
		name: "etcd backups", args: "[s3://BUCKET/FOLDER]", maxArgs: 1, summary: "List the backups on the etcd hosts and in S3",
		about:    "With an argument it lists only that folder. It exits with 1 if a place cannot be listed.",
		examples: []string{"spray etcd backups", "spray etcd backups s3://backups/prod -o json"},
		sections: asking(), uses: spec.ForBackups, reaches: coreHosts, run: (*call).etcdBackups,
	}, {
		name: "etcd verify", args: "FILE", minArgs: 1, maxArgs: 1, summary: "Prove a backup by starting etcd on a copy of it",
		about:    "FILE is as for `spray etcd restore`. The copy runs on one etcd host, without a network and away from the cluster's data.",
		examples: []string{"spray etcd verify prod.tar.gz", "spray etcd verify s3://backups/prod/friday.age --identity backup.key"},
		sections: asking(own(identity, limitFlag())), uses: spec.ForBackups, reaches: coreHosts, isRun: true, run: (*call).etcdVerify,
	}, {
		name: "etcd restore", args: "FILE", minArgs: 1, maxArgs: 1, summary: "Bring the cluster back to a backup, on its hosts or on blank ones",
		about: "FILE is from `spray etcd backup` or `etcdctl snapshot save`. It may be s3://BUCKET/KEY, HOST:/PATH, or - for standard input. " +
			"It is verified, and tried out, before anything is stopped. " +
			"The data that it replaces is set aside. After an interruption, run the same command again.",
		examples: []string{"spray etcd restore prod.tar.gz", "spray etcd restore snapshot.db --dead cp3"},
		uses:     spec.ForEtcd, reaches: limitedHosts,
		sections: installing(own(dead, identity)), isRun: true, run: (*call).etcdRestore,
	}, {
		name: "etcd recover", summary: "Restart etcd from its newest survivor, after a loss of quorum",
		about: "It refuses while there is a quorum. Members that have lost their data, or their whole disk, join again. " +
			"With --from it brings back data that was set aside, with or without a quorum. After an interruption, run the same command again.",
		examples: []string{"spray etcd recover", "spray etcd recover --dead cp2,cp3", "spray etcd recover --from member.aside-20260102T030405.000Z"},
		uses:     spec.ForEtcd, reaches: limitedHosts,
		sections: installing(own(dead, value("from", "go back to the data that is set aside in etcd's directory under this `NAME`"))), isRun: true, run: (*call).etcdRecover,
	}, {
		name: "etcd status", summary: "Show each etcd member's health, size and alarms",
		about:    "It does not need the API, changes nothing, and exits with 1 unless etcd is healthy.",
		examples: []string{"spray etcd status", "spray etcd status -o json"},
		sections: asking(), uses: spec.ForSurvey, reaches: coreHosts, run: (*call).etcdStatus,
	}, {
		name: "etcd defrag", summary: "Shrink etcd's databases, and get out of NOSPACE",
		about:    "It takes one member at a time and the leader last, and only while all members are healthy. If etcd is full, it also compacts the history and lifts the alarm.",
		examples: []string{"spray etcd defrag"},
		sections: changing(), uses: spec.ForSurvey, reaches: coreHosts, isRun: true, run: (*call).etcdDefrag,
	}, {
		name: "certs check", summary: "List every certificate with its expiry",
		about: "It reads the files of Kubernetes, etcd and the kubelets, and compares them with what is served. " +
			"It needs only SSH, changes nothing, and exits with 1 if one has expired or a host cannot be asked.",
		examples: []string{"spray certs check", "spray certs check --limit cp1 -o json"},
		sections: asking(own(limitFlag())), uses: spec.ForSurvey, reaches: limitedHosts, run: (*call).checkCerts,
	}, {
		name: "certs renew", summary: "Renew the certificates, also after they have expired",
		about: "It needs neither the API nor etcd, keeps the CAs, and reloads one host at a time. " +
			"After an interruption the same command carries on.",
		examples: []string{"spray certs renew", "spray certs renew --force --limit cp1"},
		sections: changing(own(toggle("force", "also renew those that would gain less than a day"))),
		isRun:    true, uses: spec.ForRenewal, reaches: limitedHosts, run: (*call).renewCerts,
	}, {
		name: "rotate ca", args: "[NAME...]", maxArgs: 3, summary: "Replace the CAs, and so revoke every kubeconfig",
		about:    "The names are cluster, front-proxy and etcd; without any, it replaces all three. Old and new are trusted together until all has moved." + carriesOn,
		examples: []string{"spray rotate ca --dry-run", "spray rotate ca front-proxy etcd"},
		sections: changing(own(keepPods)), isRun: true, run: rotating(survey.RotateCA),
	}, {
		name: "rotate service-account-key", summary: "Replace the key that signs tokens",
		about:    "The old key is trusted until the pods' tokens have been renewed." + carriesOn,
		examples: []string{"spray rotate service-account-key"},
		sections: changing(own(keepPods)), isRun: true, run: rotating(survey.RotateServiceAccount),
	}, {
		name: "rotate encryption-key", summary: "Replace the key that encrypts Secrets",
		about:    "Every object is stored under the new key, and then the old one is deleted." + carriesOn,
		examples: []string{"spray rotate encryption-key"},
		sections: changing(), isRun: true, run: rotating(survey.RotateEncryption),
	}, {
		name: "reboot", args: "[PATTERN]", maxArgs: 1, summary: "Drain, reboot and await hosts, in a roll",
		about: "Without a pattern it takes every host of the cluster: one etcd member and one control plane at a time, then one worker, " +
			"then serial of them. After an interruption the same command carries on, and reboots no host twice. " +
			"With system_upgrade it upgrades each drained host's packages, and reboots only those that need it.",
		examples: []string{"spray reboot", "spray reboot kube_node -e serial=3", "spray reboot -e system_upgrade=true"},
		sections: changing(own(value("wait", "wait up to `TIME` for a host to boot (default: 15m)"))),
		isRun:    true, run: (*call).reboot,
	}, {
		name: "bundle", args: "FILE", minArgs: 1, maxArgs: 1, summary: "Pack all that an install or upgrade without the internet needs",
		about: "It contacts no host, but for --packages-from. It fetches through the inventory's mirrors and logins, and verifies everything. " +
			"Give the file to cluster, scale or upgrade with --bundle.",
		examples: []string{"spray bundle install.tar", "spray bundle upgrade.tar --from 1.33.4 --to 1.34.3 --arch amd64,arm64"},
		sections: []section{own(
			repeatable("arch", "for hosts of these `ARCHITECTURES`: amd64, arm64 (default: amd64)"),
			value("to", "pack every hop of an upgrade to `VERSION`, and not an install"),
			repeatable("via", "the `VERSIONS` that the upgrade passes through (default: the newest known patches)"),
			value("from", "the `VERSION` that the cluster runs (default: the inventory's kube_version)"),
			value("from-etcd", "the `VERSION` of its etcd, if that is older than the usual one"),
			value("from-containerd", "the `VERSION` of its containerd, likewise"),
			value("packages-from", "also pack OS packages, which the hosts of `PATTERN` download: one for each system"),
			toggle("dry-run", "only list what would be packed", "C", "check"),
		), inventoryFlags(), connectionFlags(), outputFlags()},
		isRun: true, run: (*call).bundle,
	}, {
		name: "status", summary: "Show health, versions and certificate expiry",
		about:    "It changes nothing, and exits with 1 unless the cluster is healthy.",
		examples: []string{"spray status", "spray status --wait 10m -o json"},
		sections: asking(own(value("wait", "wait up to `TIME`, such as 10m, for the cluster to be healthy"))),
		uses:     spec.ForSurvey, reaches: limitedHosts, run: (*call).status,
	}, {
		name: "history", args: "[ID]", maxArgs: 1, summary: "List who ran what, or show one run's changes",
		about:    "The history is on the control planes, and can be read with the API down. Any part of an ID that is unique will do. -v adds the diffs.",
		examples: []string{"spray history", "spray history 20270102-030405-x7kq -v"},
		sections: asking(), uses: spec.ForSurvey, reaches: coreHosts, run: (*call).history,
	}, {
		name: "support-bundle", args: "FILE", minArgs: 1, maxArgs: 1, summary: "Gather states, logs, configuration and events in one archive",
		about:    "Secrets are masked, and no key is included. It takes what it can get, also with the API or some hosts down. It never replaces a file.",
		examples: []string{"spray support-bundle support.tar.gz", "spray support-bundle worker3.tar.gz --limit worker3"},
		sections: asking(own(limitFlag())), uses: spec.ForSurvey, reaches: limitedHosts, isRun: true, run: (*call).supportBundle,
	}, {
		name: "kubeconfig", summary: "Print a kubeconfig, or add it to your own",
		about:    "It is the administrator's, unless you give --for or --oidc. A merge keeps every other cluster's entries, even under the same names, and keeps your current context.",
		examples: []string{"spray kubeconfig --merge", "(umask 077; spray kubeconfig > admin.conf)", "spray kubeconfig --for alice --group developers --ttl 8h"},
		sections: asking(own(
			toggle("merge", "add it to $KUBECONFIG, or else to ~/.kube/config"),
			value("for", "issue a certificate for the user `NAME`, with no rights but those that RBAC gives"),
			repeatable("group", "with --for, put the user in these `GROUPS`"),
			value("ttl", "with --for, let the certificate last for `TIME` (default: 8h)"),
			toggle("oidc", "log in at the cluster's OpenID Connect issuer, with kubectl oidc-login"),
			value("context", "give the context this `NAME`"),
		)),
		uses: spec.ForKubeconfig, reaches: coreHosts, run: (*call).kubeconfig,
	}, {
		name: "kubelet-config", args: "HOST", minArgs: 1, maxArgs: 1, summary: "Print the configuration that a kubelet is running with",
		about:    "The answer comes from the running kubelet, not from its files.",
		examples: []string{"spray kubelet-config worker1"},
		sections: asking(), uses: spec.ForSurvey, reaches: limitedHosts, run: (*call).kubeletConfig,
	}, {
		name: "check", summary: "Validate the inventory and its variables",
		about: "It contacts no host. It tells what would stop a run, what will differ from Kubespray, and its verdict. " +
			"With -v it also lists each variable that is set: as honoured, harmless, unsupported or unknown.",
		examples: []string{"spray check -i hosts.yaml", "spray check -v -e @overrides.yml", "spray check --strict"},
		sections: []section{own(toggle("strict", "also fail on warnings and unknown variables, but for those in accepted_warnings")),
			inventoryFlags(), unlisted(connectionFlags(), changeFlags()), outputFlags()},
		run: (*call).check,
	}, {
		name: "inventory", args: "--list | --graph [GROUP] | --host HOST", maxArgs: 1, summary: "Show the inventory, as ansible-inventory does",
		about:    "It contacts no host and writes no file. Passwords that the inventory holds are shown.",
		examples: []string{"spray inventory --graph", "spray inventory --host cp1 --rendered"},
		sections: []section{own(
			toggle("list", "all groups and variables, as JSON"),
			toggle("graph", "the groups and hosts, as a tree"),
			value("host", "the variables of `HOST`, as JSON"),
			toggle("rendered", "with --host, evaluate the templates that need no facts"),
		), inventoryFlags(), unlisted(connectionFlags()), outputFlags()},
		run: (*call).inventory,
	}, {
		name: "init", args: "ADDRESS...", minArgs: 1, maxArgs: -1, summary: "Write a starter hosts.yaml",
		about: "An address is [NAME=][USER@]HOST[:PORT], or a range such as 192.0.2.11-192.0.2.15. The first hosts become control planes " +
			"with etcd, and run workloads too unless there are two other hosts. It never replaces a file.",
		examples: []string{"spray init -u ubuntu 192.0.2.11-192.0.2.15", "spray init --control-planes 1 cp1=192.0.2.11 w1=192.0.2.21 w2=192.0.2.22"},
		sections: []section{own(
			value("control-planes", "make `N` control planes (default: 3, or 1 of fewer hosts)"),
			repeatable("inventory", "write to `PATH`; - is standard output (default: hosts.yaml)", "i", "inventory-file"),
			userFlag(), keyFlag(),
		), outputFlags()},
		run: (*call).init,
	}, {
		name: "exec", args: "PATTERN -- COMMAND", minArgs: 2, maxArgs: -1, needsDashes: true, summary: "Run a command as root on many hosts",
		about: "One word after -- is a shell script; several are a program and its arguments, passed as they are. " +
			"Each line of output starts with its host's name. It exits with 1 if the command fails anywhere.",
		examples: []string{"spray exec kube_node -- df -h /var", "spray exec 'etcd:!cp1' -- 'journalctl -u etcd | tail -n 5'"},
		sections: asking(own(limitFlag(), toggle("dry-run", "only name the hosts", "C", "check"))),
		isRun:    true, uses: spec.ForLogin, reaches: matchedHosts, run: (*call).exec,
	}, {
		name: "versions", summary: "List the supported Kubernetes versions and their components",
		about:    "These are the defaults; an inventory may pin each component. -v adds the remaining ones.",
		examples: []string{"spray versions -o json"},
		sections: []section{unlisted(inventoryFlags()), outputFlags()}, run: (*call).versions,
	}, completionCommand()}
}

func (c *command) flags() []cli.Flag { return unlisted(c.sections...).flags }

// flag returns the command's flag of that name, or nil.
func (c *command) flag(name string) cli.Flag {
	for _, f := range c.flags() {
		if f.Names()[0] == name {
			return f
		}
	}
	return nil
}

func (c *command) takes(name string) bool { return c.flag(name) != nil }

func (c *command) checkArgs(l *line) error {
	switch {
	case c.needsDashes && l.beforeDashes != 1:
		// Otherwise the -f of `rm -f` would be taken for spray's own.
		return usagef("%s needs one pattern, then --, then the command: %s", c.name, c.examples[0])
	case len(l.args) < c.minArgs:
		return usagef("an argument is missing: %s", c.usage())
	case c.maxArgs < 0 || len(l.args) <= c.maxArgs:
		return nil
	}
	stray, advice := l.args[c.maxArgs], "usage: "+c.usage()
	_, statErr := os.Stat(stray)
	switch {
	case strings.Contains(stray, "="):
		advice = `variables go after -e, in quotes if there are several: -e "a=1 b=2"`
	case c.takes("to") && strings.ContainsAny(stray[:min(1, len(stray))], "vV0123456789") && statErr != nil:
		advice = "did you mean --to " + stray + "?"
	case statErr == nil && c.takes("extra-vars"):
		advice = "an inventory goes after -i"
	case c.takes("limit"):
		advice = "to choose hosts, use --limit"
	}
	return usagef("%s does not take the argument %q; %s", c.name, withoutValue(stray), advice)
}
