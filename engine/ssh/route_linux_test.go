package ssh

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
)

func TestJumpHostsAreShared(t *testing.T) {
	for _, form := range []string{"inventory", "ProxyJump", "ProxyCommand", "chain"} {
		t.Run(form, func(t *testing.T) {
			f := newFixture(t)
			bastion, outer := newServer(t, f.signer.PublicKey()), newServer(t, f.signer.PublicKey())
			writeFile(t, f.home+"/.ssh/config", fmt.Sprintf("Host gate\n HostName 127.0.0.1\n Port %d\nHost *\n IdentityFile ~/key\n", bastion.port))
			var outerLogins int32
			switch form {
			case "inventory":
				f.host.Jump = &Config{Name: "bastion", Address: "127.0.0.1", Port: bastion.port}
			case "ProxyJump":
				f.host.Args = []string{"-J", "me@gate"}
			case "ProxyCommand":
				f.host.Args = []string{"-o", fmt.Sprintf("ProxyCommand=ssh -F none -i ~/key -o StrictHostKeyChecking=no -W %%h:%%p -q -p %d me@127.0.0.1", bastion.port)}
			case "chain":
				f.host.Args, outerLogins = []string{fmt.Sprintf("-oProxyJump=127.0.0.1:%d,gate", outer.port)}, 1
			}
			p := f.pool()
			var all errgroup.Group
			for i := range 12 {
				host := f.host
				host.Name = fmt.Sprint("node", i)
				all.Go(func() error { return try(p.Conn(host)) })
			}
			must(t, all.Wait())
			if bastion.logins.Load() != 1 || outer.logins.Load() != outerLogins || bastion.mostSessions.Load() != 0 {
				t.Errorf("%d logins at the bastion, %d at the outer one", bastion.logins.Load(), outer.logins.Load())
			}

			c := p.Conn(f.host)
			_, result := background(t.Context(), t, c, `echo $$ >"$pid"; exec sleep 100`)
			bastion.disconnect()
			if err := <-result; !errors.Is(err, engine.ErrConnectionLost) {
				t.Errorf("losing the bastion gave %v", err)
			}
			run(t, c, "true")
			must(t, p.Close())
			eventually(t, "the files are gone", f.clean)
		})
	}
}

func TestJumpHostFailures(t *testing.T) {
	f := newFixture(t)
	f.host.Jump = &Config{Address: "127.0.0.1", Port: closedPort(t)}
	wantUnreachable(t, f.conn(), "node1", "jump host 127.0.0.1", "connection refused")

	closed := newServer(t, f.signer.PublicKey())
	closed.configure(func() { closed.noForward = true })
	f.host.Jump = &Config{Address: "127.0.0.1", Port: closed.port, KeyFile: f.host.KeyFile}
	wantUnreachable(t, f.conn(), "through 127.0.0.1", "AllowTcpForwarding")
}

func TestProxyCommand(t *testing.T) {
	f := newFixture(t)
	f.host.Args = []string{"-o", "ProxyCommand " + f.self() + " proxy %h:%p"}
	checkBytesIntact(t, f.conn())

	// A bastion that refuses spray's own login is left to the command.
	_, stranger := newKey(t)
	f.tool(t, "ssh", "exec "+f.self()+` proxy "$2"`)
	t.Setenv("PATH", f.bin+":"+os.Getenv("PATH"))
	f.host.Args = []string{fmt.Sprintf("-oProxyCommand=ssh -W %%h:%%p -p %d 127.0.0.1", newServer(t, stranger.PublicKey()).port)}
	run(t, f.conn(), "true")

	f.host.Args = []string{"-oProxyCommand=sh -c 'echo token expired >&2'"}
	wantUnreachable(t, f.conn(), "ProxyCommand", "token expired")
}
