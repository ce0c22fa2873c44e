package ssh

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/pkg/sftp"

	"github.com/spray/spray/engine"
)

// sftpSession is sftp-server running as root. sshd's own subsystem would run as the login.
type sftpSession struct {
	*fate
	client *sftp.Client
	proc   *process
}

func startSFTP(ctx context.Context, asRoot func(context.Context, string) (*process, error), servers []string) (*sftpSession, error) {
	var program strings.Builder
	program.WriteString("umask 077\n")
	for _, server := range servers {
		server = engine.Quote(server)
		program.WriteString("[ -x " + server + " ] && " + announceReady + " && exec " + server + " 2>/dev/null\n")
	}
	proc, err := asRoot(ctx, program.String())
	if err != nil {
		return nil, err
	}
	s := &sftpSession{fate: newFate(), proc: proc}
	s.client, err = await(ctx, func() (*sftp.Client, error) {
		return sftp.NewClientPipe(proc.out, processInput{proc}, sftp.UseFstat(true))
	}, func(*sftp.Client) {})
	if err != nil {
		proc.close()
		return nil, err
	}
	go func() {
		s.end(s.client.Wait())
		proc.close()
	}()
	return s, nil
}

type processInput struct{ *process }

func (p processInput) Write(data []byte) (int, error) { return p.in.Write(data) }

func (p processInput) Close() error {
	p.close()
	return nil
}

func (s *sftpSession) close() error {
	s.end(errClosed)
	s.proc.close()
	return nil
}

// requestsInFlight fills sshd's window of 2 MiB.
const requestsInFlight = 64

func (s *sftpSession) upload(path string, r io.Reader) error {
	f, err := s.client.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return explainSFTP(err)
	}
	_, err = f.ReadFromWithConcurrency(r, requestsInFlight)
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	return explainSFTP(err)
}

func (s *sftpSession) download(path string, w io.Writer) error {
	f, err := s.client.Open(path)
	if err != nil {
		return explainSFTP(err)
	}
	_, err = f.WriteTo(w)
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	return explainSFTP(err)
}

// explainSFTP tells the server's answers from the lack of one.
func explainSFTP(err error) error {
	if err == nil || errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
		return err
	}
	if _, answered := errors.AsType[*sftp.StatusError](err); answered {
		// The protocol has one code for all of these.
		return errors.New("the host refused; check that the disk is not full or read-only, and that the path is no directory")
	}
	return engine.ErrConnectionLost
}
