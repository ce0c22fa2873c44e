package controlplane

import (
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
)

func TestTheEncryptionFlagStaysOutOfTheSharedSpec(t *testing.T) {
	c := new(spec.Cluster)
	spec.SetPart(c, Settings{APIServer: Component{Args: map[string]string{"v": "2"}}})
	testkit.Same(t, Of(withAPIServerArg(c, "flag", "file")).APIServer.Args, map[string]string{"v": "2", "flag": "file"})
	testkit.Same(t, Of(c).APIServer.Args, map[string]string{"v": "2"})
}
