package awsapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/sso/types"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
)

const portalPageSize = 100 // the most that it allows

// A Portal lists what a login of IAM Identity Center has been assigned.
type Portal struct {
	API         *Client
	SSO         awsconfig.SSO // its account and role are not used
	AccessToken string
}

// An Account is an AWS account.
type Account struct{ ID, Name string }

// Accounts returns the user's accounts, sorted by ID.
func (p Portal) Accounts(ctx context.Context) (accounts []Account, _ error) {
	infos, err := listPortal(ctx, p, "SSO accounts", func(ctx context.Context, cfg aws.Config, page *string) ([]types.AccountInfo, *string, error) {
		out, err := sso.NewFromConfig(cfg).ListAccounts(ctx, &sso.ListAccountsInput{AccessToken: &p.AccessToken, MaxResults: aws.Int32(portalPageSize), NextToken: page})
		if err != nil {
			return nil, nil, err
		}
		return out.AccountList, out.NextToken, nil
	})
	for _, account := range infos {
		accounts = append(accounts, Account{aws.ToString(account.AccountId), aws.ToString(account.AccountName)})
	}
	slices.SortFunc(accounts, func(a, b Account) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(accounts), err
}

// Roles returns the sorted names of the user's roles in an account.
func (p Portal) Roles(ctx context.Context, accountID string) (roles []string, _ error) {
	infos, err := listPortal(ctx, p, "SSO roles", func(ctx context.Context, cfg aws.Config, page *string) ([]types.RoleInfo, *string, error) {
		out, err := sso.NewFromConfig(cfg).ListAccountRoles(ctx, &sso.ListAccountRolesInput{
			AccessToken: &p.AccessToken, AccountId: &accountID, MaxResults: aws.Int32(portalPageSize), NextToken: page,
		})
		if err != nil {
			return nil, nil, err
		}
		return out.RoleList, out.NextToken, nil
	})
	for _, role := range infos {
		roles = append(roles, aws.ToString(role.RoleName))
	}
	slices.Sort(roles)
	return slices.Compact(roles), err
}

func listPortal[T any](ctx context.Context, p Portal, what string, get func(context.Context, aws.Config, *string) ([]T, *string, error)) ([]T, error) {
	call := Call{
		Action:  "list the " + what,
		Region:  p.SSO.Region,
		Denied:  "ask your administrator for access",
		Login:   p.SSO.LoginRemedy(),
		Secrets: []string{p.AccessToken},
	}
	items, err := List(ctx, p.API, what, call, get)
	return items, remedy.NeedsLogin(err, p.SSO.TokenFile)
}
