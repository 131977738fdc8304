package ekscmd

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
)

// resolveStartURL follows the redirect from a company's own address to its
// portal, as the AWS CLI does. Any other URL is left for AWS to judge.
func (l ssoLogin) resolveStartURL(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, l.API.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, l.SSO.StartURL, nil)
	if err != nil || req.URL.Scheme != "https" || isPortal(req.URL) {
		return l.SSO.StartURL
	}
	target, err := l.redirectOf(req)
	if err != nil || !isPortal(target) {
		l.API.Logger.WarnContext(ctx, "the start URL does not lead to an AWS access portal", "url", l.SSO.StartURL, "error", err)
		return l.SSO.StartURL
	}
	return "https://" + target.Host + strings.TrimRight(target.EscapedPath(), "/")
}

func (l ssoLogin) redirectOf(req *http.Request) (*url.URL, error) {
	client, err := httpx.NewClient(l.API.Env, l.API.Network.CABundle)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return resp.Location()
}

func isPortal(u *url.URL) bool {
	return u.Scheme == "https" && slices.ContainsFunc([]string{
		".awsapps.com", ".awsapps.cn", ".app.aws", ".app.amazonwebservices.com.cn", ".api.amazonwebservices.eu",
		".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu",
	}, func(domain string) bool { return strings.HasSuffix(strings.ToLower(u.Hostname()), domain) })
}
