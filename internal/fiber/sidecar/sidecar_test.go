package sidecar

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"knative.dev/pkg/logging"
)

func TestPersistOutlivesErrorsAndPanics(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	ctx, stop := context.WithCancel(logging.WithLogger(t.Context(), zap.New(core).Sugar()))
	defer stop()
	calls := 0
	Persist(ctx, time.Millisecond, func(context.Context) error {
		if calls++; calls == 3 {
			panic("a bug")
		} else if calls == 4 {
			stop()
			return nil
		}
		return errors.New("no Lease")
	})
	if all := logs.All(); len(all) != 2 || all[0].Message != "Waiting: no Lease" || all[1].Message != "Waiting: internal fault: a bug" {
		t.Errorf("logged %v", all)
	}
}
