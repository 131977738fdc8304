package awsapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sso"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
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
func (p Portal) Accounts(ctx context.Context) ([]Account, error) {
	accounts, err := httpx.Pages("SSO accounts", func(page string) (accounts []Account, next string, _ error) {
		out, err := askPortal(ctx, p, "list the SSO accounts", func(ctx context.Context, client *sso.Client) (*sso.ListAccountsOutput, error) {
			out, err := client.ListAccounts(ctx, &sso.ListAccountsInput{AccessToken: &p.AccessToken, MaxResults: aws.Int32(portalPageSize), NextToken: Optional(page)})
			if err == nil && out.AccountList == nil { // no accounts is an empty list
				err = ErrBadReply
			}
			return out, err
		})
		if err != nil {
			return nil, "", err
		}
		for _, account := range out.AccountList {
			accounts = append(accounts, Account{aws.ToString(account.AccountId), aws.ToString(account.AccountName)})
		}
		return accounts, aws.ToString(out.NextToken), nil
	})
	slices.SortFunc(accounts, func(a, b Account) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(accounts), err
}

// Roles returns the sorted names of the user's roles in an account.
func (p Portal) Roles(ctx context.Context, accountID string) ([]string, error) {
	roles, err := httpx.Pages("SSO roles", func(page string) (roles []string, next string, _ error) {
		out, err := askPortal(ctx, p, "list the SSO roles", func(ctx context.Context, client *sso.Client) (*sso.ListAccountRolesOutput, error) {
			out, err := client.ListAccountRoles(ctx, &sso.ListAccountRolesInput{
				AccessToken: &p.AccessToken, AccountId: &accountID, MaxResults: aws.Int32(portalPageSize), NextToken: Optional(page),
			})
			if err == nil && out.RoleList == nil {
				err = ErrBadReply
			}
			return out, err
		})
		if err != nil {
			return nil, "", err
		}
		for _, role := range out.RoleList {
			roles = append(roles, aws.ToString(role.RoleName))
		}
		return roles, aws.ToString(out.NextToken), nil
	})
	slices.Sort(roles)
	return slices.Compact(roles), err
}

func askPortal[T any](ctx context.Context, p Portal, action string, ask func(context.Context, *sso.Client) (*T, error)) (*T, error) {
	call := Call{Action: action, Denied: "ask your administrator for access", Login: p.SSO.LoginRemedy(), Secrets: []string{p.AccessToken}}
	out, err := Do(ctx, p.API, call, func(ctx context.Context, cfg aws.Config) (*T, error) { return ask(ctx, p.API.SSO(cfg, p.SSO.Region)) })
	return out, remedy.NeedsLogin(err, p.SSO.TokenFile)
}
