package eks

import (
	"context"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsapi"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/awsconfig"
	"github.com/kube-cloud-auth/kube-cloud-auth/internal/aws/creds"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// An Origin explains a source's choice of identity. It holds no secret. Its
// phrases are for people to read, and may change.
type Origin struct {
	// Source says where the credentials come from, and which roles follow.
	Source string

	// Reason says why that source was chosen.
	Reason string

	// Notes are likely surprises, such as settings that have no effect.
	Notes []string

	// Profile is the profile that was read, if only for its region, or "".
	Profile string

	// Region is the region that tokens are signed for.
	Region string
}

// Origin explains which identity s uses, without the network or a helper.
func (s *Source) Origin() (Origin, error) {
	snap, err := s.snapshot()
	if err != nil {
		return Origin{}, err
	}
	origin := Origin{Source: snap.describe(), Reason: snap.Reason, Notes: append(snap.Warnings, snap.Notes...), Profile: snap.Profile, Region: snap.Network.Region}
	if _, onEC2 := snap.Root.(awsconfig.Instance); snap.RegionGuessed && onEC2 {
		origin.Notes = append(origin.Notes, "no region is set, so tokens are signed for the instance's region if its metadata has one")
	} else if snap.RegionGuessed {
		origin.Notes = append(origin.Notes, "no region is set, so tokens are signed for "+origin.Region)
	}
	return origin, nil
}

func (snap snapshot) describe() string {
	text := snap.Root.String()
	for _, role := range snap.Roles {
		text += ", then role " + role.ARN
		if role.MFASerial != "" {
			text += " with MFA"
		}
	}
	return text
}

// Principal asks STS who signs the tokens. ClockSkew is set along with an error
// too, if AWS answered, since a wrong clock is one reason for STS to reject a request.
func (s *Source) Principal(ctx context.Context) (token.Principal, error) {
	snap, err := s.snapshot()
	if err != nil {
		return token.Principal{}, err
	}
	var identity awsapi.Identity
	session, err := s.session(ctx, &snap, creds.FetchOptions{})
	if err == nil {
		identity, err = snap.chain.API.CallerIdentity(ctx, session.Keys)
	}
	if err != nil {
		return token.Principal{ClockSkew: awsapi.SkewOfError(err)}, err
	}
	return token.Principal{Name: identity.ARN, ClockSkew: identity.ClockSkew}, nil
}
