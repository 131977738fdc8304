package eks

import "time"

// TokenLifetime implements [cloud.LocalSigner].
func (Provider) TokenLifetime() time.Duration { return 15 * time.Minute }
