package eks

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/ssm"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/cloud"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// StartSSM starts a Systems Manager session as the identity of src, which is
// from [Provider.Source] or [Provider.Diagnose] for req.
func (Provider) StartSSM(ctx context.Context, req cloud.Request, src token.Source, target ssm.Target) (ssm.Session, error) {
	keys, err := src.(interface {
		Credentials() aws.CredentialsProvider
	}).Credentials().Retrieve(ctx)
	if err != nil {
		return ssm.Session{}, err
	}
	cfg := Config(req)
	cfg.Server = cmp.Or(cfg.Server, "https://"+target.Address) // for its region
	setup, err := resolve(cfg)
	if err != nil {
		return ssm.Session{}, err
	}
	api := &awsapi.Client{Network: setup.Network, Env: cfg.Env, Timeout: cmp.Or(cfg.Timeout, httpx.DefaultTimeout), Logger: req.Logger}
	return ssm.Start(ctx, api, keys, target)
}
