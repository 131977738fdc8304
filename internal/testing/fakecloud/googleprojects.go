package fakecloud

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// The operations of Resource Manager and Connect Gateway.
const (
	ListProjects       Op = "cloudresourcemanager:ListProjects"
	GatewayCredentials Op = "connectgateway:GenerateCredentials"
)

const (
	projectNumber = "123456789012"

	// Google may return fewer projects than were asked for.
	projectsPerPage = 5
)

// A GoogleProject holds GKE clusters. The project of an added cluster exists
// without being added.
type GoogleProject struct {
	ID          string
	APIDisabled bool     // the GKE API
	Deleted     bool     // it is listed only without the filter for active projects
	Denied      []string // the principals that see the project, but not its clusters
}

// AddGoogleProject adds a project, or replaces the one with the same ID.
func (c *Cloud) AddGoogleProject(project GoogleProject) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.google.projects[project.ID] = project
}

func (c *Cloud) listProjects(r *request) reply {
	if apiErr, ok := c.authorize(r, ScopeCloudPlatform); !ok {
		return apiErr
	}
	var projects []object
	for _, id := range slices.Sorted(maps.Keys(c.google.projects)) {
		if !c.google.projects[id].Deleted {
			projects = append(projects, object{"projectId": id, "projectNumber": projectNumber, "lifecycleState": "ACTIVE"})
		} else if r.form.Get("filter") != "lifecycleState:ACTIVE" {
			projects = append(projects, object{"projectId": id, "projectNumber": projectNumber, "lifecycleState": "DELETE_REQUESTED"})
		}
	}
	start, err := strconv.Atoi(cmp.Or(r.form.Get("pageToken"), "0"))
	if err != nil || start < 0 || start > len(projects) {
		return apiError(http.StatusBadRequest, "Request contains an invalid argument.")
	}
	page, end := object{}, min(start+projectsPerPage, len(projects))
	if start < end {
		page["projects"] = projects[start:end]
	}
	if end < len(projects) {
		page["nextPageToken"] = strconv.Itoa(end)
	}
	return jsonReply(http.StatusOK, page)
}

// authorizeGKE is authorize for a call to the GKE API in the path's project.
func (c *Cloud) authorizeGKE(r *request) (apiErr reply, ok bool) {
	if apiErr, ok := c.authorize(r, ScopeCloudPlatform); !ok {
		return apiErr, false
	}
	switch project := c.google.projects[r.PathValue("project")]; {
	case project.APIDisabled:
		return forbiddenBecause("SERVICE_DISABLED", project.ID), false
	case slices.Contains(project.Denied, r.call.Caller):
		return apiError(http.StatusForbidden, `Required "container.clusters.list" permission(s).`), false
	}
	return reply{}, true
}

// Forbid answers as a Google API does when something other than a missing
// permission is in the way. The reason is one of google.api.ErrorReason.
func Forbid(reason, project string) Fault {
	return replyFault(func(*Cloud, *request) reply { return forbiddenBecause(reason, project) })
}

func forbiddenBecause(reason, project string) reply {
	message := "The request is prohibited."
	if reason == "ACCESS_TOKEN_SCOPE_INSUFFICIENT" {
		message = "Request had insufficient authentication scopes."
	}
	info := object{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "googleapis.com"}
	if project != "" {
		info["metadata"] = object{"consumer": "projects/" + project}
	}
	return jsonReply(http.StatusForbidden, object{"error": object{
		"code": http.StatusForbidden, "message": message, "status": "PERMISSION_DENIED", "details": []object{info},
	}})
}

func (g GKECluster) membership() string {
	return "projects/" + projectNumber + "/locations/" + g.Membership + "/memberships/" + g.Name
}

// GatewayURL returns the Connect Gateway address of a cluster with a Membership.
func (g GKECluster) GatewayURL() string {
	host := strings.TrimPrefix(g.Membership+"-connectgateway.googleapis.com", "global-")
	return "https://" + host + "/v1/" + strings.Replace(g.membership(), "/memberships/", "/gkeMemberships/", 1)
}

func (c *Cloud) gatewayCredentials(r *request) reply {
	name, isCall := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, "/v1/"), ":generateCredentials")
	r.call.Target = name
	if apiErr, ok := c.authorize(r, ScopeCloudPlatform); !ok {
		return apiErr
	}
	for _, cluster := range c.google.clusters {
		// A membership is known only to the gateway of its own location.
		isItsHost := !strings.HasSuffix(r.Host, ".googleapis.com") || strings.HasPrefix(cluster.GatewayURL(), "https://"+r.Host+"/")
		if isCall && isItsHost && cluster.Membership != "" && cluster.membership() == name {
			kubeconfig := "apiVersion: v1\nkind: Config\nusers: [{name: gateway, user: {exec: {command: gke-gcloud-auth-plugin}}}]\n"
			return jsonReply(http.StatusOK, object{"endpoint": cluster.GatewayURL(), "kubeconfig": base64.StdEncoding.EncodeToString([]byte(kubeconfig))})
		}
	}
	return apiError(http.StatusNotFound, "Resource '"+name+"' was not found")
}
