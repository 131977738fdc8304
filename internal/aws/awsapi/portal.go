package awsapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"golang.org/x/time/rate"

	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

const (
	portalPageSize = 100 // the most that it allows
	maxPortalPages = 1000
)

// NewPortalLimiter returns a limiter that keeps within the access portal's quota
// of 20 calls in any one second.
func NewPortalLimiter() *rate.Limiter { return rate.NewLimiter(16, 3) }

// A Portal lists what a login of IAM Identity Center has been assigned.
type Portal struct {
	API         *Client
	Region      string
	AccessToken string
	LoginRemedy string
	Limiter     *rate.Limiter
}

// An Account is an AWS account.
type Account struct{ ID, Name string }

// Accounts returns the user's accounts, sorted by ID.
func (p Portal) Accounts(ctx context.Context) ([]Account, error) {
	accounts, err := listPortal(ctx, p, "list the SSO accounts", func(ctx context.Context, client *sso.Client, next *string) (page portalPage[Account], _ error) {
		out, err := client.ListAccounts(ctx, &sso.ListAccountsInput{AccessToken: &p.AccessToken, MaxResults: aws.Int32(portalPageSize), NextToken: next})
		if err != nil {
			return page, err
		}
		for _, account := range out.AccountList {
			page.items = append(page.items, Account{aws.ToString(account.AccountId), aws.ToString(account.AccountName)})
		}
		page.next = out.NextToken
		return page, nil
	})
	slices.SortFunc(accounts, func(a, b Account) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(accounts), err
}

// Roles returns the sorted names of the user's roles in an account.
func (p Portal) Roles(ctx context.Context, accountID string) ([]string, error) {
	roles, err := listPortal(ctx, p, "list the SSO roles", func(ctx context.Context, client *sso.Client, next *string) (page portalPage[string], _ error) {
		out, err := client.ListAccountRoles(ctx, &sso.ListAccountRolesInput{
			AccessToken: &p.AccessToken, AccountId: &accountID, MaxResults: aws.Int32(portalPageSize), NextToken: next,
		})
		if err != nil {
			return page, err
		}
		for _, role := range out.RoleList {
			page.items = append(page.items, aws.ToString(role.RoleName))
		}
		page.next = out.NextToken
		return page, nil
	})
	slices.Sort(roles)
	return slices.Compact(roles), err
}

type portalPage[T any] struct {
	items []T
	next  *string
}

func listPortal[T any](ctx context.Context, p Portal, action string, get func(context.Context, *sso.Client, *string) (portalPage[T], error)) ([]T, error) {
	call := Call{Action: action, Denied: "ask your administrator for access", Login: p.LoginRemedy, Secrets: []string{p.AccessToken}}
	var all portalPage[T]
	for range maxPortalPages {
		if err := p.Limiter.Wait(ctx); err != nil {
			return nil, err
		}
		page, err := Do(ctx, p.API, call, func(ctx context.Context, cfg aws.Config) (portalPage[T], error) {
			return get(ctx, p.API.SSO(cfg, p.Region), all.next)
		})
		if err != nil {
			return nil, err
		}
		if all.items = append(all.items, page.items...); aws.ToString(page.next) == "" {
			return all.items, nil
		}
		if *page.next == aws.ToString(all.next) {
			break
		}
		all.next = page.next
	}
	return nil, token.ErrUnreachable.Errorf("cannot %s: the list does not end", action).WithRemedy("check any AWS_ENDPOINT_URL, then try again")
}
