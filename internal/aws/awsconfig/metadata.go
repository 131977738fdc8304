package awsconfig

import (
	"cmp"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	ecsHost         = "169.254.170.2"
	podIdentityIPv4 = "169.254.170.23"
	podIdentityIPv6 = "fd00:ec2::23"

	metadataIPv4 = "http://169.254.169.254"
	metadataIPv6 = "http://[fd00:ec2::254]"

	defaultMetadataTimeout = time.Second
)

// container returns nil if no variable names an endpoint.
func (r *resolver) container() (Root, error) {
	uri := r.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
	if uri.set {
		uri.text = "http://" + ecsHost + uri.text
	} else if uri = r.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"); !uri.set {
		return nil, nil
	}
	u, err := parseURL(uri)
	if err != nil {
		return nil, err
	}
	if u.Scheme != "https" && !isContainerHost(u.Hostname()) {
		return nil, uri.errorf("would send credentials to %s without TLS", u.Hostname()).
			WithRemedy("use https, a loopback address, or the address of the ECS or Pod Identity agent")
	}
	return Container{
		URL:       uri.text,
		Token:     r.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN").text,
		TokenFile: r.tokenFile(r.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")),
	}, nil
}

func isContainerHost(host string) bool {
	switch host {
	case "localhost", ecsHost, podIdentityIPv4, podIdentityIPv6:
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}

func (r *resolver) metadataDisabled() bool { return r.variable("AWS_EC2_METADATA_DISABLED").isTrue() }

func (r *resolver) instance(p profile) (Instance, error) {
	attempts, _ := strconv.Atoi(r.variableOrSetting(p, "metadata_service_num_attempts").text)
	instance := Instance{
		Retry:   attempts > 1,
		V2Only:  r.variableOrSetting(p, "ec2_metadata_v1_disabled").isTrue(),
		Timeout: defaultMetadataTimeout,
	}
	if timeout := r.variableOrSetting(p, "metadata_service_timeout"); timeout.text != "" {
		seconds, err := strconv.ParseUint(timeout.text, 10, 16)
		if err != nil || seconds == 0 {
			return instance, timeout.errorf("is not a number of seconds").WithRemedy("give a whole number, such as 2")
		}
		instance.Timeout = time.Duration(seconds) * time.Second
	}

	switch mode := r.variableOrSetting(p, "ec2_metadata_service_endpoint_mode"); strings.ToLower(mode.text) {
	case "", "ipv4":
		instance.URL = metadataIPv4
	case "ipv6":
		instance.URL = metadataIPv6
	default:
		return instance, mode.errorf("is not a known mode").WithRemedy("use IPv4 or IPv6")
	}
	endpoint, err := optionalURL(r.variableOrSetting(p, "ec2_metadata_service_endpoint"))
	instance.URL = cmp.Or(endpoint, instance.URL)
	return instance, err
}

func optionalURL(s setting) (string, error) {
	if s.text == "" {
		return "", nil
	}
	_, err := parseURL(s)
	return s.text, err
}

func parseURL(s setting) (*url.URL, error) {
	u, err := url.Parse(s.text)
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, s.errorf("is not an http or https URL").WithRemedy("write it as https://HOST")
	}
	return u, nil
}
