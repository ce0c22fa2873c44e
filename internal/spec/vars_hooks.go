package spec

var hookVars = &section{title: "Your own steps"}

var unbuiltHooks = []unbuilt{
	{"post_upgrade_hooks", "off", false, "spray runs no Ansible tasks", "run them afterwards"},
	{"download_run_once download_localhost download_force_cache skip_downloads", "off", false, "each host fetches its own files", "for hosts without the internet, set github_url and dl_k8s_io_url to a mirror"},
	{"download_container", "on", false, "each host pulls the images that it lacks", "remove it"},
}

var harmlessHooks = []harmlessSet{
	{`download_cache_dir download_keep_remote_cache`, "spray has no such directory"},
}
