package steps

import (
	"strings"
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
)

func TestFile(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	f := File{Path: "/etc/a b/it's.conf", Content: []byte("one\n")}
	h.Changes("write /etc/a b/it's.conf", f)
	h.Want(`cd /etc/a\ b; ls -A; stat -c %a *; cat *`, "it's.conf\n644\none")

	f.Mode = 0o755
	h.Changes("change the mode of /etc/a b/it's.conf from 0644 to 0755", f)
	h.Changes("link /etc/a b/it's.conf to /dev/null", File{Path: f.Path, Link: "/dev/null"})
	h.Changes("write /etc/a b/it's.conf", f)
	h.Fails(File{Path: "/etc/a b"}, "is a directory")

	h.Changes("create /var/lib/x/y", Directory{Path: "/var/lib/x/y", Mode: 0o700})
	h.Want("stat -c %a /var/lib/x /var/lib/x/y", "755\n700")
}

func TestSecretFileShowsNothing(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	f := File{Path: "/etc/key", Content: []byte("hunter2"), Secret: true}
	changes, err := f.Plan(t.Context(), h)
	if err != nil || len(changes) != 1 || strings.Contains(changes[0].Summary+changes[0].Diff, "hunter2") {
		t.Fatalf("plan = %+v, %v", changes, err)
	}
	h.Converge(f)
	h.Want("stat -c %a /etc/key", "600")
}

func TestFullDiskLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Sh("mkdir /small; mount -t tmpfs -o size=16k none /small; echo old > /small/f")
	big := strings.Repeat("x", 1<<20)
	h.Fails(File{Path: "/small/f", Content: []byte(big)}, "No space left")
	h.Fails(Edit{Path: "/small/f", Transform: Block(big)}, "No space left")
	h.Want("ls -A /small; cat /small/f", "f\nold")
}

func TestFileGetsItsSELinuxLabel(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Write(map[string]string{"/sys/fs/selinux/enforce": "1"})
	h.Stub("restorecon", "")
	h.Converge(File{Path: "/etc/f"})
	if got := h.Calls(); got != "restorecon -F /etc/f" {
		t.Errorf("calls = %q", got)
	}
}

func TestRestore(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Changes("", Restore{Paths: []string{"/"}})
	h.Sh("echo mine > /etc/old; chmod 640 /etc/old; ln -s nowhere /etc/link")
	for _, content := range []string{"first", "second"} {
		var files Files
		for _, p := range []string{"/etc/old", "/etc/link", "/opt/a/b/new", "/opt/ab", "/srv/shared/new"} {
			files = append(files, File{Path: p, Content: []byte(content)})
		}
		h.Converge(files)
	}
	h.Sh("echo theirs > /srv/shared/other")

	h.Converge(Restore{Paths: []string{"/opt/a"}})
	h.Want("ls -A /opt; cat /etc/old", "ab\nsecond")

	h.Converge(Restore{Paths: []string{"/"}})
	h.Want("cat /etc/old; stat -c %a /etc/old; readlink /etc/link; ls -A /srv/shared; [ ! -e /opt ]", "mine\n640\nnowhere\nother")
}

func TestEdit(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Sh("mkdir /etc/d; echo theirs > /etc/real; chmod 640 /etc/real; ln -s ../real /etc/d/link")
	h.Changes("edit /etc/d/link", Edit{Path: "/etc/d/link", Transform: Block("ours")})
	h.Want("readlink /etc/d/link; stat -c %a /etc/real; grep -v '^#' /etc/real; [ ! -e "+StateRoot+" ]", "../real\n640\ntheirs\nours")

	// What the operator adds between plan and change survives.
	changes, err := Edit{Path: "/etc/d/link", Transform: Block()}.Plan(t.Context(), h)
	if err != nil {
		t.Fatal(err)
	}
	h.Sh("echo later >> /etc/real")
	if err := changes[0].Apply(t.Context(), h); err != nil {
		t.Fatal(err)
	}
	h.Want("cat /etc/real", "theirs\nlater")

	h.Changes("", Edit{Path: "/etc/new/f", Transform: Block("ours"), IfExists: true})
	h.Changes("edit /etc/new/f", Edit{Path: "/etc/new/f", Transform: Block("ours")})
	h.Changes("edit /etc/new/f", Edit{Path: "/etc/new/f", Transform: Block(), RemoveEmpty: true})
	h.Want("ls -A /etc/new", "")

	h.Sh("ln -s loop /etc/loop; : > /etc/hosts; mount --bind /etc/real /etc/hosts")
	h.Fails(Edit{Path: "/etc/loop", Transform: Block("x")}, "loop")
	h.Fails(Edit{Path: "/etc/d", Transform: Block("x")}, "not a regular file")
	h.Changes("edit /etc/hosts", Edit{Path: "/etc/hosts", Transform: Block("x")})
}

func TestBlock(t *testing.T) {
	block := func(text string) string { return BlockStart + "\n" + text + blockEnd + "\n" }
	for name, c := range map[string]struct{ in, want string }{
		"empty":            {"", block("new\n")},
		"no final newline": {"a", "a\n" + block("new\n")},
		"in place":         {"a\n" + block("old\n") + "b\n", "a\n" + block("new\n") + "b\n"},
		"end deleted":      {BlockStart + "\nb\n", block("new\n") + "b\n"},
	} {
		if got := Block("new")(c.in); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestFileMakesItsDirectoryInTheState(t *testing.T) {
	t.Parallel()
	h := stepstest.New(t)
	h.Converge(File{Path: StateDir + "/kept/a", Content: []byte("a")})
	if mode := h.Sh("stat --printf %a " + StateDir + "/kept"); mode != "700" {
		t.Errorf("its mode is %q", mode)
	}
}
