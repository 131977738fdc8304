package gcpconfig

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/google/gcpapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/environ"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/httpx"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/ini"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// A Property is one of gcloud's settings.
type Property struct {
	Value string
	From  string // the variable, or the file and line, that set it
}

// Is reports whether the property is set, and gcloud would read it as want.
func (p Property) Is(want bool) bool {
	isTrue := slices.Contains([]string{"1", "true", "on", "yes", "y"}, strings.ToLower(p.Value))
	return p.Value != "" && isTrue == want
}

// List splits the property at its commas.
func (p Property) List() []string {
	if p.Value == "" {
		return nil
	}
	items := strings.Split(p.Value, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// Properties are the settings that affect signing in and finding a cluster.
type Properties struct {
	Account, AccessTokenFile, CredentialFile, Impersonate Property
	CheckMetadata, ClientCertificate, Universe            Property
	TokenURL, IAMURL, STSURL, ContainerURL                Property
	ResourceManagerURL, GatewayURL                        Property
	Project, QuotaProject, Zone, Region                   Property
	CABundle                                              Property

	proxyType, proxyHost, proxyPort, proxyUser, proxyPassword Property
}

// HTTPClient returns a client that follows gcloud's CA settings, and its proxy
// settings or else those of env.
func (p *Properties) HTTPClient(env environ.Env) (*http.Client, error) {
	if p.proxyType.Value != "" && p.proxyHost.Value != "" && p.proxyPort.Value != "" {
		proxy := url.URL{Scheme: "http", Host: net.JoinHostPort(p.proxyHost.Value, p.proxyPort.Value)}
		if strings.HasPrefix(strings.ToLower(p.proxyType.Value), "socks") {
			proxy.Scheme = "socks5"
		}
		if p.proxyUser.Value != "" {
			proxy.User = url.UserPassword(p.proxyUser.Value, p.proxyPassword.Value)
		}
		env = env.With("HTTPS_PROXY="+proxy.String(), "HTTP_PROXY="+proxy.String())
	}
	return httpx.NewClient(env, env.ExpandHome(p.CABundle.Value), env.Get("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))
}

type binding struct {
	section, name string
	property      *Property
	valid         func(string) bool // nil takes anything
}

func (p *Properties) bindings() []binding {
	return []binding{
		{"core", "account", &p.Account, IsAccount},
		{"core", "project", &p.Project, nil},
		{"core", "check_gce_metadata", &p.CheckMetadata, nil},
		{"core", "universe_domain", &p.Universe, gcpapi.IsWord},
		{"core", "custom_ca_certs_file", &p.CABundle, nil},
		{"auth", "access_token_file", &p.AccessTokenFile, nil},
		{"auth", "credential_file_override", &p.CredentialFile, nil},
		{"auth", "impersonate_service_account", &p.Impersonate, isChain},
		{"auth", "token_host", &p.TokenURL, gcpapi.IsURL},
		{"context_aware", "use_client_certificate", &p.ClientCertificate, nil},
		{"api_endpoint_overrides", "iamcredentials", &p.IAMURL, gcpapi.IsURL},
		{"api_endpoint_overrides", "sts", &p.STSURL, gcpapi.IsURL},
		{"api_endpoint_overrides", "container", &p.ContainerURL, gcpapi.IsURL},
		{"api_endpoint_overrides", "cloudresourcemanager", &p.ResourceManagerURL, nil},
		{"api_endpoint_overrides", "connectgateway", &p.GatewayURL, nil},
		{"billing", "quota_project", &p.QuotaProject, gcpapi.IsWord},
		{"compute", "zone", &p.Zone, nil},
		{"compute", "region", &p.Region, nil},
		{"proxy", "type", &p.proxyType, nil},
		{"proxy", "address", &p.proxyHost, nil},
		{"proxy", "port", &p.proxyPort, nil},
		{"proxy", "username", &p.proxyUser, nil},
		{"proxy", "password", &p.proxyPassword, nil},
	}
}

// read fills p from env and then from files.
func (p *Properties) read(env environ.Env, files ...*ini.File) error {
	for _, b := range p.bindings() {
		found, err := b.find(env, files)
		if err != nil {
			return err
		}
		if found.Value != "" && b.valid != nil && !b.valid(found.Value) {
			return token.ErrConfig.Errorf("%s: the value of %s/%s is malformed", found.From, b.section, b.name).
				WithRemedy("correct it there, or run: gcloud config set %s/%s VALUE", b.section, b.name)
		}
		*b.property = found
	}
	return nil
}

func (b binding) find(env environ.Env, files []*ini.File) (Property, error) {
	var s ini.Setting
	for _, file := range files {
		settings, err := file.Lookup(b.section, strings.EqualFold)
		if err != nil {
			return Property{}, err
		}
		s = s.Or(settings.Get(b.name))
	}
	// Even an empty variable hides the files: that is how a setting is turned off.
	variable := strings.ToUpper("CLOUDSDK_" + b.section + "_" + b.name)
	switch value, isSet := env.Lookup(variable); {
	case isSet:
		return Property{Value: strings.TrimSpace(value), From: variable}, nil
	case !s.Set:
		return Property{}, nil
	case b.name == "password": // quotes and # are part of it
		s.Text = s.Raw
	}
	// gcloud escapes % for Python's configparser.
	return Property{Value: strings.ReplaceAll(s.Text, "%%", "%"), From: s.Where()}, nil
}

func isChain(text string) bool {
	return !slices.ContainsFunc(Property{Value: text}.List(), func(name string) bool { return !IsServiceAccount(name) })
}
