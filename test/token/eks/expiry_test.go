package eks_test

import (
	"testing"
	"time"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/fakecloud"
)

func stamp(at time.Time) string { return at.Format(time.RFC3339) }

// forEachExpirySetting passes a function that saves keys with that setting.
func forEachExpirySetting(t *testing.T, test func(u user, name string, save func(fakecloud.Credentials, time.Time))) {
	for _, name := range []string{"x_security_token_expires", "aws_credential_expiration", "aws_session_expiration", "aws_expiration"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			test(u, name, func(keys fakecloud.Credentials, at time.Time) {
				u.credentials("[default]", keys.INI(), name+" = "+stamp(at.In(time.FixedZone("", -5*3600))))
			})
		})
	}
	t.Run("AWS_SESSION_EXPIRATION", func(t *testing.T) {
		u := newUser(t)
		test(u, "AWS_SESSION_EXPIRATION", func(keys fakecloud.Credentials, at time.Time) {
			u.Setenv(append(keys.Env(), "AWS_SESSION_EXPIRATION="+stamp(at))...)
		})
	})
}

func TestRecordedExpiryCapsTheToken(t *testing.T) {
	forEachExpirySetting(t, func(u user, _ string, save func(fakecloud.Credentials, time.Time)) {
		keys := u.AddSession(u.iamUser("dev").ARN, 4*time.Minute)
		save(keys, keys.Expiry)
		if cred := u.wantQuiet(u.token(), keys.ARN); !cred.Expiry.Before(keys.Expiry) {
			u.T.Errorf("the token is reported to last until %s, but the keys end at %s", cred.Expiry, keys.Expiry)
		}
	})
}

func TestPastRecordedExpiryIsAWarning(t *testing.T) {
	forEachExpirySetting(t, func(u user, name string, save func(fakecloud.Credentials, time.Time)) {
		dev := u.iamUser("dev").ARN
		expired := u.AddSession(dev, -time.Hour)
		save(u.AddSession(dev, time.Hour), expired.Expiry) // left over from older keys
		u.wantWarning(u.token(), dev, name)
	})
}

func TestCredentialExpirationWinsOverSessionExpiration(t *testing.T) {
	u := newUser(t)
	keys := u.AddSession(u.iamUser("dev").ARN, time.Hour)
	u.Setenv(append(keys.Env(), "AWS_CREDENTIAL_EXPIRATION="+stamp(keys.Expiry))...)
	for _, offset := range []time.Duration{-time.Hour, 2 * time.Minute} {
		u.Setenv("AWS_SESSION_EXPIRATION=" + stamp(time.Now().Add(offset)))
		if cred := u.wantQuiet(u.token("--refresh"), keys.ARN); time.Until(cred.Expiry) < 5*time.Minute {
			t.Errorf("the token ends at %s", cred.Expiry)
		}
	}
}

func TestRecordedExpiryBesideLongTermKeysIsIgnored(t *testing.T) {
	u := newUser(t)
	dev := u.iamUser("dev")
	u.credentials("[default]", dev.INI(), "x_security_token_expires = 2001-01-01T00:00:00Z")
	u.wantQuiet(u.token(), dev.ARN)
}
