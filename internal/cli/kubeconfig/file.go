package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/spray/spray/internal/localfile"
)

// Merged says where a cluster went.
type Merged struct {
	File    string `json:"file"`
	Context string `json:"context"`
	// Current says that kubectl now uses Context. A merge never moves it away from another one.
	Current bool `json:"current"`
}

// Merge adds the current context of data to the file that kubectl would write to.
func Merge(data []byte) (m Merged, err error) {
	e, err := parseEntry(data)
	if err != nil {
		return m, err
	}
	files, err := userFiles()
	if err != nil {
		return m, err
	}
	own := max(0, slices.IndexFunc(files, func(file string) bool {
		_, err := os.Stat(file)
		return err == nil
	}))
	m.File = files[own]
	unlock, err := lock(m.File)
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, unlock()) }()

	configs, current := make([]*api.Config, len(files)), ""
	for i, file := range files {
		if configs[i], err = read(file); err != nil {
			return m, err
		}
		current = cmp.Or(current, configs[i].CurrentContext)
	}
	config := configs[own]
	m.Context = e.addTo(config, slices.Delete(configs, own, own+1))
	if current == "" {
		current, config.CurrentContext = m.Context, m.Context
	}
	m.Current = current == m.Context
	if data, err = clientcmd.Write(*config); err != nil {
		return m, err
	}
	return m, replace(m.File, data)
}

func userFiles() ([]string, error) {
	files := slices.DeleteFunc(filepath.SplitList(os.Getenv("KUBECONFIG")), func(file string) bool { return file == "" })
	if len(files) > 0 {
		return files, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, fmt.Errorf("%w; name the file in KUBECONFIG", err)
	}
	return []string{filepath.Join(home, ".kube", "config")}, nil
}

func read(file string) (*api.Config, error) {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a kubeconfig, so nothing was merged: %w; mend it, or name another file in KUBECONFIG", file, err)
	}
	return config, nil
}

// lock takes the lock that kubectl takes.
func lock(file string) (unlock func() error, err error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(file+".lock", os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("another program is writing %s; try again, or if none is, delete %[1]s.lock", file)
	}
	if err != nil {
		return nil, err
	}
	return func() error { return errors.Join(f.Close(), os.Remove(f.Name())) }, nil
}

// replace writes beside the file and renames, with mode 0600. A symbolic link stays one.
func replace(file string, data []byte) error {
	if info, err := os.Lstat(file); err == nil {
		if info.Mode().Type() == fs.ModeSymlink {
			target, err := filepath.EvalSymlinks(file)
			if err != nil {
				return fmt.Errorf("%s is a link that leads nowhere: %w", file, err)
			}
			return replace(target, data)
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not an ordinary file; name another in KUBECONFIG", file)
		}
	}
	return localfile.Write(file, 0o600, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}
