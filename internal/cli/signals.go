package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// lastChance bounds the tidying up after a run is abandoned.
const lastChance = 10 * time.Second

// watchSignals returns a context that ends at the first signal, and one that ends at the second.
func watchSignals(parent context.Context) (gentle, hard context.Context, stop func()) {
	hard, abandon := context.WithCancel(parent)
	gentle, interrupt := context.WithCancel(hard)
	signals, done := make(chan os.Signal, 2), make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		stages := []func(){
			interrupt,
			func() { abandon(); time.AfterFunc(lastChance, func() { os.Exit(exitInterrupted) }) },
			func() { os.Exit(exitInterrupted) },
		}
		for _, stage := range stages {
			select {
			case <-signals:
				stage()
			case <-done:
				return
			}
		}
	}()
	return gentle, hard, func() { signal.Stop(signals); close(done); interrupt(); abandon() }
}

// surviveClosedPipe turns the end of `spray cluster | head` into a write error, so that it cuts no change in half.
func surviveClosedPipe() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
