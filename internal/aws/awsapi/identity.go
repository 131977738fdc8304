package awsapi

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithymiddleware "github.com/aws/smithy-go/middleware"
)

// An Identity is who STS says the owner of some keys is.
type Identity struct {
	ARN, UserID string
	ClockSkew   time.Duration // how far the local clock is ahead
}

// CallerIdentity asks STS about keys.
func (c *Client) CallerIdentity(ctx context.Context, keys aws.Credentials) (Identity, error) {
	call := Call{
		Action:  "confirm the identity with STS",
		Denied:  "check that the credentials are still valid",
		Secrets: Secrets(keys),
	}
	return Do(ctx, c, call, func(ctx context.Context, cfg aws.Config) (Identity, error) {
		out, err := c.STS(cfg, keys).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
		if err != nil {
			return Identity{}, err
		}
		identity := Identity{ARN: aws.ToString(out.Arn), UserID: aws.ToString(out.UserId)}
		if identity.ARN == "" {
			return Identity{}, ErrBadReply
		}
		if date := Date(out.ResultMetadata); !date.IsZero() {
			identity.ClockSkew = time.Since(date).Truncate(time.Second)
		}
		return identity, nil
	})
}

// Date returns the server's time in a reply, or zero.
func Date(reply smithymiddleware.Metadata) time.Time {
	date, _ := middleware.GetServerTime(reply)
	return date
}

// Secrets lists the parts of keys that no error may show.
func Secrets(keys aws.Credentials) []string {
	return []string{keys.SecretAccessKey, keys.SessionToken}
}
