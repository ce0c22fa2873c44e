package etcd

import (
	"context"
	"encoding/json"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/survey"
)

func ForgetRecovery(h *survey.Host) []engine.Step {
	return graph.Do(ClearScratch(h.Machine), steps.Purge{Paths: []string{layout.RecoveryFile, layout.HaltedDir}})
}

// AsideTime is the form of the time in the name of data that is set aside.
const AsideTime = "20060102T150405.000Z"

func Storing[T survey.Recovery | survey.Replacement](file string, value T) engine.Step {
	record, err := json.Marshal(value)
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if err != nil {
			return nil, err
		}
		return steps.File{Path: file, Content: append(record, '\n')}.Plan(ctx, host)
	})
}
