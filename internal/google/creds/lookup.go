package creds

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Lookup makes look-ups as one identity. It is safe for concurrent use if
// Tokens is.
type Lookup struct {
	Identity *gcpconfig.Resolved
	API      gcpapi.Client // copied for each call
	Tokens   token.Renewer
}

// DefaultProject returns the project of the options, the settings or the
// credentials; or else, as in gcloud, that of the machine; or else "".
func (c *Lookup) DefaultProject(ctx context.Context) (string, error) {
	if project, _ := c.Identity.Defaults(); project != "" {
		return project, nil
	}
	return c.Identity.Metadata().Project(ctx, c.API.Local())
}

// Projects returns the sorted IDs of the active projects that the identity can see.
func (c *Lookup) Projects(ctx context.Context) ([]string, error) {
	type page struct {
		Projects []struct {
			ID string `json:"projectId"`
		} `json:"projects"`
		Next string `json:"nextPageToken"`
	}
	ids, err := httpx.Pages("projects", func(pageToken string) (ids []string, next string, _ error) {
		query := url.Values{"filter": {"lifecycleState:ACTIVE"}, "pageSize": {"500"}, "pageToken": {pageToken}}
		found, err := get(ctx, c, parseList[page], call{
			url: c.Identity.APIURL("cloudresourcemanager", "projects?"+query.Encode()), resource: "the list of projects",
			service: "cloudresourcemanager", grant: "grant roles/browser, or name the projects",
		})
		for _, project := range found.Projects {
			ids = append(ids, project.ID)
		}
		return ids, found.Next, err
	})
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// A call is a GET request, with the words for its errors.
type call struct {
	url      string
	resource string
	service  string // the first label of the API's host
	project  string
	grant    string // the remedy for a missing permission
}

func get[T any](ctx context.Context, c *Lookup, parse gcpapi.Parser[T], r call) (found T, err error) {
	send := func(t token.Token) (T, error) {
		api, header := c.API, http.Header{"Authorization": {"Bearer " + t.Value}}
		if quota := c.Identity.QuotaProject(); quota != "" {
			header.Set("X-Goog-User-Project", quota)
		}
		return gcpapi.Do(ctx, &api, httpx.Request{URL: r.url, Header: header}, parse)
	}
	t, err := c.Tokens.Token(ctx)
	if err != nil {
		return found, err
	}
	found, err = send(t)
	if denial := gcpapi.AsDenied(err); denial != nil && denial.Status == http.StatusUnauthorized {
		// A cached token may have been revoked.
		renewed, renewErr := c.Tokens.Renew(ctx, t)
		if renewErr != nil {
			return found, renewErr
		}
		if renewed.Value != t.Value {
			found, err = send(renewed)
		}
	}
	if denial := gcpapi.AsDenied(err); denial != nil {
		return found, c.explain(r, t.Subject, denial)
	}
	return found, err
}

// parseList knows that Google leaves out empty fields, so an empty list is {}. Any
// other reply with none of the list's fields is not from the API.
func parseList[T any](_ http.Header, body []byte) (list T, ok bool) {
	err := json.Unmarshal(body, &list)
	if reflect.ValueOf(list).IsZero() {
		return list, strings.Join(strings.Fields(string(body)), "") == "{}"
	}
	return list, err == nil
}

func (c *Lookup) explain(r call, caller string, denial *gcpapi.APIError) error {
	remedy := denial.Remedy(r.service, cmp.Or(c.Identity.QuotaProject(), r.project))
	switch {
	case denial.Status == http.StatusUnauthorized:
		return c.Identity.TokenRejected(denial)
	case denial.Reason == gcpapi.ServiceDisabled:
		return token.ErrDenied.Errorf("cannot read %s: the API is not enabled: %w", r.resource, denial).WithRemedy("%s", remedy)
	case remedy != "":
		return token.ErrDenied.Errorf("cannot read %s: %w", r.resource, denial).WithRemedy("%s", remedy)
	case r.project != "" && (denial.Status == http.StatusNotFound || denial.Status == http.StatusBadRequest):
		return token.ErrConfig.Errorf("%w", token.ErrNotFound.Errorf("cannot find %s: %w", r.resource, denial)).
			WithRemedy("check the name and location against: kube-cloud-auth kubeconfig add gke --all --dry-run --project %[1]s; or: gcloud container clusters list --project %[1]s", r.project)
	}
	return token.ErrDenied.Errorf("%s may not read %s: %w", caller, r.resource, denial).WithRemedy("%s", r.grant)
}
