//go:build e2e && long

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"filippo.io/age"
)

// serveS3 runs rclone's S3 server on the bridge, with the bucket "backups" in dir.
func (l *lab) serveS3(t *testing.T, dir, login string) (stop func()) {
	must(t, os.MkdirAll(filepath.Join(dir, "backups"), 0o700))
	ctx, cancel := context.WithCancel(context.Background())
	server := l.command(ctx, "run", "--", "env", "--chdir", t.TempDir(), "no_proxy=*", "sh", "-ec",
		"curl -fsS http://"+bridge+":8080/lab/rclone.tar.gz | tar -xz; exec ./rclone serve s3 --addr "+bridge+":9000 --auth-key "+login+" "+dir)
	must(t, server.Start())
	stop = sync.OnceFunc(func() { cancel(); _ = server.Wait() })
	t.Cleanup(stop)
	must(t, obtain(t, "the S3 server", func(ctx context.Context) (net.Conn, error) { return l.dial(ctx, "tcp", bridge+":9000") }).Close())
	return stop
}

func (l *lab) offsiteBackups(t *testing.T) {
	const (
		login  = "spray,s3cr3t/with+signs"
		backUp = "systemctl start spray-etcd-backup.service"
	)
	store, keyFile, wrongKeyFile := t.TempDir(), l.file("backup.key"), l.file("wrong.key")
	stop := l.serveS3(t, store, login)
	key, err := age.GenerateX25519Identity()
	must(t, err)
	wrong, err := age.GenerateX25519Identity()
	must(t, err)
	l.write(t, "backup.key", key.String()+"\n")
	l.write(t, "wrong.key", wrong.String()+"\n")
	l.setVars(t, "offsite", fmt.Sprintf(`etcd_backup_recipients: [%s]
etcd_backup_s3_url: s3://backups/prod
etcd_backup_s3_endpoint: http://%s:9000
etcd_backup_s3_access_key: spray
etcd_backup_s3_secret_key: s3cr3t/with+signs
etcd_backup_s3_count: 2
`, key.Recipient(), bridge))
	l.spray(t, exitDone, "cluster", "--yes")
	l.client = nil
	l.writeSecret(t, "kept")
	uploaded := func(host string) []string {
		names, _ := filepath.Glob(filepath.Join(store, "backups/prod/*/spray-etcd-"+host+"-*.age"))
		return names
	}

	onCP2 := []string{"cluster", "--tags", "etcd-backup", "--limit", "cp2"}
	l.spray(t, exitDone, append(onCP2, "-e", "etcd_backup_schedule=*:*:0/4")...)
	first := obtain(t, "the timer's first upload", func(context.Context) (string, error) {
		if names := uploaded("cp2"); len(names) > 0 {
			return names[0], nil
		}
		return "", errors.New("there is none")
	})
	eventually(t, "the timer to displace it", func(context.Context) error {
		if names := uploaded("cp2"); len(names) != 2 || names[0] == first {
			return fmt.Errorf("there are %s", names)
		}
		return nil
	})
	l.spray(t, exitDone, onCP2...)

	l.sh(t, "cp2", backUp) // it waits for a run that the timer has begun
	stop()
	if _, err := l.try("cp3", backUp); err == nil {
		t.Fatal("a backup that was not uploaded has succeeded")
	}
	found := l.findings(t, "/spray-etcd-cp3-")
	l.serveS3(t, store, login)
	l.followAdvice(t, found...)

	const byHand = "s3://backups/prod/friday.age"
	l.spray(t, exitDone, "etcd", "backup", byHand)
	l.spray(t, exitUsage, "etcd", "backup", byHand).says(t, "--overwrite")
	l.spray(t, exitUsage, "etcd", "verify", "s3://backups/prod/", "--identity", keyFile).advises(t, "name one of the backups that")
	scheduled := "s3://" + strings.TrimPrefix(uploaded("cp3")[0], store+"/")
	l.spray(t, exitDone, "etcd", "backups").says(t, byHand, scheduled, "cp3:/var/backups/spray-etcd-cp3-")
	l.paste(t, "spray etcd backup - | spray etcd verify - --identity "+keyFile)
	equal(t, "verdicts", len(l.spray(t, exitDone, "etcd", "verify", scheduled, "--identity", keyFile).eventsOf("verified")), 1)

	sealed, err := os.ReadFile(uploaded("cp3")[0])
	must(t, err)
	l.write(t, "cut.age", string(sealed[:len(sealed)-100]))
	l.spray(t, exitUsage, "etcd", "restore", l.file("cut.age"), "--identity", keyFile, "--yes").says(t, "cut short")
	l.spray(t, exitUsage, "etcd", "restore", scheduled, "--identity", wrongKeyFile, "--yes").says(t, "cannot be restored", "key")

	l.do(t, append([]string{"wipe"}, l.hosts()...)...)
	l.spray(t, exitDone, "etcd", "restore", scheduled, "--identity", keyFile, "--yes")
	l.client = nil
	equal(t, "the Secrets", l.secrets(t, "cp1"), []string{"kept"})
	l.awaitHealth(t)
}
