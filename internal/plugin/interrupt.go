package plugin

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An interruptible source cancels its context on a signal, so that a
// helper exits with us. Listening for signals starts a thread, which is why
// it is done only here, on a miss.
type interruptible struct{ token.Renewer }

func (s interruptible) Token(ctx context.Context) (token.Token, error) {
	ctx, stop := untilSignal(ctx)
	defer stop()
	return s.Renewer.Token(ctx)
}

func (s interruptible) Renew(ctx context.Context, rejected token.Token) (token.Token, error) {
	ctx, stop := untilSignal(ctx)
	defer stop()
	return s.Renewer.Renew(ctx, rejected)
}

func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}
