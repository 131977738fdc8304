package fakecloud

import (
	"net/http"
	"strings"
)

const metadataFlavor = "Metadata-Flavor"

// SetGCEAccount attaches a service account to the machine. Until it is called,
// and for "", the metadata server answers but has no account.
func (c *Cloud) SetGCEAccount(email string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.google.gceAccount = email
}

func gcePing(*request) reply {
	return textReply(http.StatusOK, "computeMetadata/\n").with(metadataFlavor, "Google")
}

// requireFlavor rejects a request without the Metadata-Flavor header.
func requireFlavor(r *request, handle func() reply) reply {
	if r.Header.Get(metadataFlavor) != "Google" {
		return textReply(http.StatusForbidden, "Missing Metadata-Flavor:Google header.").with(metadataFlavor, "Google")
	}
	return handle().with(metadataFlavor, "Google")
}

func (c *Cloud) gceToken(r *request) reply {
	return requireFlavor(r, func() reply {
		email, asked := c.google.gceAccount, r.PathValue("account")
		if email == "" || asked != "default" && asked != email {
			return notFound(r)
		}
		r.call.Scopes = strings.FieldsFunc(r.form.Get("scopes"), func(r rune) bool { return r == ',' })
		return c.grantToken(r, email, orDefaultScopes(r.call.Scopes), nil)
	})
}

func (c *Cloud) gceMetadata(r *request) reply {
	return requireFlavor(r, func() reply {
		email := c.google.gceAccount
		if email == "" {
			return notFound(r)
		}
		values := map[string]string{
			"project/project-id":         projectOf(email),
			"project/numeric-project-id": "123456789012",
			"instance/zone":              "projects/123456789012/zones/us-central1-a",
			"instance/service-accounts":  "default/\n" + email + "/\n",
			"universe/universe-domain":   "googleapis.com",
		}
		for _, name := range []string{"default", email} {
			account := "instance/service-accounts/" + name
			if strings.TrimSuffix(r.PathValue("path"), "/") == account {
				return jsonReply(http.StatusOK, object{"aliases": []string{"default"}, "email": email, "scopes": orDefaultScopes(nil)})
			}
			values[account+"/email"] = email
		}
		return lookUp(r, values)
	})
}
