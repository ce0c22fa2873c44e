package inventory_test

import "testing"

func TestFilesThatAreNotReadAreNamed(t *testing.T) {
	f := files{"hosts": "[web_servers]\nn1.example.com\nn2\n"}
	for _, name := range []string{
		"group_vars/all/a.yml", "group_vars/all/b.YML", "group_vars/all/conf.d/c.yml", "group_vars/web-servers/a.yml", "group_vars/web_servers.yml.j2",
		"group_vars/later.yml", "host_vars/n1.example.com", "host_vars/n1.yml", "host_vars/n2.txt", "host_vars/n3.example.com",
		// Nobody expects these to be read.
		"group_vars/all/.a.yml.swp", "group_vars/all/a.yml~", "group_vars/all/#a.yml#", "group_vars/all/README.md", "group_vars/.DS_Store",
		"group_vars/README.md", "group_vars/empty/.gitkeep", "host_vars/n2.yml~", "host_vars/localhost.yml",
	} {
		f[name] = "a: 1\n"
	}
	inv := f.load(t)
	equal(t, "warnings", inv.Warnings(), []string{
		"group_vars/all/b.YML: not read, because the name does not end in .yml, .yaml or .json",
		"group_vars/all/conf.d: not read, because the directory's name has a dot",
	})
	check(t, inv.AddGroup("later"))
	equal(t, "unmatched", inv.Unmatched(), []string{
		"group_vars/web-servers: not read, because the inventory has no group web-servers; did you mean web_servers?",
		"group_vars/web_servers.yml.j2: not read, because the name does not end in .yml, .yaml or .json",
		"host_vars/n1.yml: not read, because the inventory has no host n1; did you mean n1.example.com?",
		"host_vars/n2.txt: not read, because the name does not end in .yml, .yaml or .json",
		"host_vars/n3.example.com: not read, because the inventory has no host n3.example.com",
	})
}

func TestManyUnmatchedFilesShareAWarning(t *testing.T) {
	f := files{"hosts": "h\n"}
	for _, name := range "abcdef" {
		f["host_vars/"+string(name)] = ""
	}
	equal(t, "unmatched", f.load(t).Unmatched(), []string{
		"host_vars: these are not read, because they match no host or have another ending than .yml, .yaml or .json: a, b, c, d, e, f",
	})
}
