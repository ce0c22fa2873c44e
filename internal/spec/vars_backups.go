package spec

var backupVars = &section{title: "Backups"}

var unbuiltBackups = []unbuilt{
	{"etcd_backup_retention_count", "-1", false, "the number of snapshots that are kept cannot be chosen", "remove it"},
}

var harmlessBackups = []harmlessSet{}
