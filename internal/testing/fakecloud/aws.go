package fakecloud

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"path"
	"strings"
	"time"
)

type awsState struct {
	keys            map[string]Credentials // by access key ID
	roles           map[string]Role        // by ARN
	logins          map[string]Login       // by refresh token
	proofs          map[string]bool        // DPoP proof IDs that have been used
	containers      map[string]string      // role ARNs by authorization token
	imdsTokens      map[string]time.Time
	instanceRole    string
	instanceRegion  string
	clusters        []EKSCluster
	disabledRegions []string
	deniedAccounts  []string
	allowedRegions  []string // by the organisation's policy; nil for all
	sessionLifetime time.Duration
}

func newAWSState() awsState {
	return awsState{
		keys:       map[string]Credentials{},
		roles:      map[string]Role{},
		logins:     map[string]Login{},
		proofs:     map[string]bool{},
		containers: map[string]string{},
		imdsTokens: map[string]time.Time{},
	}
}

// Credentials are an AWS access key, and the ARN of its principal.
type Credentials struct {
	ARN             string
	AccessKeyID     string
	SecretAccessKey string
	SessionToken    string    // empty for a user's own key
	Expiry          time.Time // zero for a user's own key
}

// Env returns the credentials as environment variables.
func (k Credentials) Env() []string {
	env := []string{"AWS_ACCESS_KEY_ID=" + k.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + k.SecretAccessKey}
	if k.SessionToken != "" {
		env = append(env, "AWS_SESSION_TOKEN="+k.SessionToken)
	}
	return env
}

// INI returns the credentials as the lines of a profile, without its header.
func (k Credentials) INI() string {
	lines := fmt.Sprintf("aws_access_key_id = %s\naws_secret_access_key = %s\n", k.AccessKeyID, k.SecretAccessKey)
	if k.SessionToken != "" {
		lines += "aws_session_token = " + k.SessionToken + "\n"
	}
	return lines
}

// ProcessJSON returns the credentials as a credential_process prints them.
func (k Credentials) ProcessJSON() []byte {
	output := object{"Version": 1, "AccessKeyId": k.AccessKeyID, "SecretAccessKey": k.SecretAccessKey}
	if k.SessionToken != "" {
		output["SessionToken"], output["Expiration"] = k.SessionToken, k.Expiry
	}
	return marshal(output)
}

// AddUser makes a long-lived key for an IAM user, such as
// arn:aws:iam::111122223333:user/dev. It works only in the ARN's partition.
func (c *Cloud) AddUser(userARN string) Credentials {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := Credentials{
		ARN:             mustParseARN(userARN).String(),
		AccessKeyID:     "AKIA" + rand.Text()[:16],
		SecretAccessKey: c.newSecret("secret/key+"),
	}
	c.aws.keys[k.AccessKeyID] = k
	return k
}

// AddSession makes temporary credentials for a user's ARN or an assumed role's,
// such as arn:aws:sts::111122223333:assumed-role/admin/dev. With a negative
// lifetime they have already expired.
func (c *Cloud) AddSession(principalARN string, lifetime time.Duration) Credentials {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.newSession(mustParseARN(principalARN).String(), lifetime)
}

// SetSessionLifetime makes the credentials that AWS services issue from now on
// last for d, whatever was asked for. Zero undoes that.
func (c *Cloud) SetSessionLifetime(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.aws.sessionLifetime = d
}

// issueSession is newSession on behalf of a service.
func (c *Cloud) issueSession(principalARN string, lifetime time.Duration) Credentials {
	if c.aws.sessionLifetime != 0 {
		lifetime = c.aws.sessionLifetime
	}
	return c.newSession(principalARN, lifetime)
}

func (c *Cloud) newSession(principalARN string, lifetime time.Duration) Credentials {
	k := Credentials{
		ARN:             principalARN,
		AccessKeyID:     "ASIA" + rand.Text()[:16],
		SecretAccessKey: c.newSecret("secret/key+"),
		// Real ones are base64, so they hold the characters that URLs escape.
		SessionToken: "IQoJb3JpZ2luX2Vj//+" + c.newSecret("session") + "==",
		Expiry:       c.Now().Add(lifetime).Truncate(time.Second),
	}
	c.aws.keys[k.AccessKeyID] = k
	return k
}

type arn struct{ partition, service, region, account, resource string }

func parseARN(s string) (arn, bool) {
	parts := strings.SplitN(s, ":", 6)
	if len(parts) != 6 || parts[0] != "arn" {
		return arn{}, false
	}
	return arn{parts[1], parts[2], parts[3], parts[4], parts[5]}, true
}

func mustParseARN(s string) arn {
	a, ok := parseARN(s)
	if !ok {
		panic(fmt.Sprintf("fakecloud: %q is not an ARN", s))
	}
	return a
}

func (a arn) String() string {
	return strings.Join([]string{"arn", a.partition, a.service, a.region, a.account, a.resource}, ":")
}

// name is the resource without its type and path.
func (a arn) name() string { return path.Base(a.resource) }

// session returns the ARN of a session of the role a.
func (a arn) session(name string) string {
	return arn{a.partition, "sts", "", a.account, "assumed-role/" + a.name() + "/" + name}.String()
}

func (a arn) isRoleSession() bool { return strings.HasPrefix(a.resource, "assumed-role/") }

// userID returns a stable unique ID, in the form that STS reports.
func (a arn) userID() string {
	digest := func(s string) string {
		sum := sha256.Sum256([]byte(a.account + s))
		return base32.StdEncoding.EncodeToString(sum[:])[:17]
	}
	if a.isRoleSession() {
		return "AROA" + digest(path.Dir(a.resource)) + ":" + a.name()
	}
	return "AIDA" + digest(a.resource)
}

// An awsError is an API error, before it is encoded in a service's format.
type awsError struct {
	status        int
	code, message string
}

func (e *awsError) Error() string { return e.code + ": " + e.message }

// restError encodes an error in the format of the REST and JSON services.
func restError(e *awsError) reply {
	return jsonReply(e.status, object{"message": e.message}).with("X-Amzn-Errortype", e.code)
}
