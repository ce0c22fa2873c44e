package etcd

import (
	"archive/tar"
	"compress/gzip"
	"os"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
)

func TestScheduledBackupsAreBounded(t *testing.T) {
	host, h := stepstest.New(t, "dirname", "gzip", "tar"), member()
	files := map[string]string{h.Paths.EtcdData + "/member/snap/db": "data", "/etc/ssl/etcd/ssl/ca.pem": "certificate", "/etc/ssl/etcd/ssl/ca-key.pem": "key"}
	for _, name := range []string{"e1-20010101T000000Z", "e1-20010102T000000Z", "e1-29990101T000000Z", "e1-by-hand", "e2-20010101T000000Z"} {
		files["/var/my backups/spray-etcd-"+name+".tar.gz"] = "old"
	}
	for _, name := range strings.Fields("ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key sa.pub sa.key") {
		files[keysDir+"/"+name] = name
	}
	host.Write(files)
	const names = inBackups + `echo $(ls -A | sed 's/^spray-etcd-//; s/.tar.gz$//; s/T000000Z//; s/e1-20[2-9].*/new/')`
	backUp := func(kept int) error {
		Of(h).Scheduled = kept
		_, err := host.Run(t.Context(), engine.Command{Script: backupScript(h, "")})
		return err
	}

	host.Stub("/usr/local/bin/etcdctl", `case "$*" in *"get health") exit 1;; esac`)
	if backUp(1) == nil {
		t.Error("a member without quorum was backed up")
	}
	host.Want(names, "e1-20010101 e1-20010102 e1-29990101 e1-by-hand e2-20010101")

	host.Stub("/usr/local/bin/etcdctl", `for last; do :; done; case "$*" in *"snapshot save"*) echo saved > "$last";; esac`)
	for _, c := range []struct {
		kept int
		want string
	}{{3, "e1-20010102 new e1-29990101 e1-by-hand e2-20010101"}, {1, "new e1-by-hand e2-20010101"}} {
		if err := backUp(c.kept); err != nil {
			t.Fatal(err)
		}
		host.Want(names, c.want)
	}

	newest := host.Sh("ls '/var/my backups'/spray-etcd-e1-2*")
	host.Want(engine.Sh("stat -c %%a %s", newest).Script, "600")
	file, err := os.Open(host.Path(newest))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	zipped, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	var members []string
	archive := tar.NewReader(zipped)
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		members = append(members, header.Name)
	}
	if got := strings.Join(members, " "); got != "spray-backup etcd-ca.crt etcd-ca.key ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key sa.pub sa.key snapshot.db SHA256SUMS" {
		t.Errorf("the archive has %s", got)
	}
}

func TestABackupLeavesRoomOnTheDisk(t *testing.T) {
	host, h := stepstest.New(t, "dirname", "gzip", "tar", "truncate", "wc"), member()
	files := map[string]string{h.Paths.EtcdData + "/member/snap/db": "data", "/etc/ssl/etcd/ssl/ca.pem": "certificate", "/etc/ssl/etcd/ssl/ca-key.pem": "key"}
	for _, name := range strings.Fields("ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key sa.pub sa.key") {
		files[keysDir+"/"+name] = name
	}
	host.Write(files)
	host.Sh("mkdir -p '/var/my backups'; " + inBackups + "for day in 1 2 3; do truncate -s 10M spray-etcd-e1-2001010${day}T000000Z.tar.gz; done")
	host.Stub("/usr/local/bin/etcdctl", `for last; do :; done; case "$*" in *"snapshot save"*) echo saved > "$last";; esac`)
	// The disk has 1,000 MB, of which 150 must stay free. Each old backup takes 10.
	host.Stub("/usr/local/bin/stat", `case "$*" in
*%b*) echo 1000 '*' 1048576 ;;
*%a*) echo "($(cat /var/free) - 10 * $(ls '/var/my backups' | grep -c 2001)) * 1048576" ;;
*) wc -c <"$3" ;;
esac`)
	Of(h).Scheduled = 7
	for _, c := range []struct {
		freeWithoutBackups, left string
		fails                    bool
	}{{"159", "1 2 3", true}, {"170", "2 3", false}} {
		host.Write(map[string]string{"/var/free": c.freeWithoutBackups})
		if _, err := host.Run(t.Context(), engine.Command{Script: "PATH=/usr/local/bin:$PATH\n" + backupScript(h, "")}); (err != nil) != c.fails {
			t.Errorf("with %s MB: %v", c.freeWithoutBackups, err)
		}
		host.Want(inBackups+`echo $(ls | sed -n 's/.*-2001010\(.\)T.*/\1/p')`, c.left)
	}
}
