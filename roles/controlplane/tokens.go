package controlplane

import (
	"context"
	"fmt"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
)

// tokenFile returns the step that gives a control plane without a file of tokens that of another, or else an empty one.
// It never replaces a file: the tokens are the operator's.
func (s Steps) tokenFile() engine.Step {
	file := Of(s.Cluster).TokenFile
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if found, err := host.Stat(ctx, file); err != nil || len(found) > 0 {
			return nil, err
		}
		tokens := steps.File{Path: file, Secret: true}
		for _, other := range s.Encryption.Hosts {
			files, err := other.Target.Read(ctx, file)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", other.Name, err)
			}
			if len(files[file].Content) > len(tokens.Content) {
				tokens.Content = files[file].Content
			}
		}
		return tokens.Plan(ctx, host)
	})
}
