package awsconfig

import "slices"

// This file has the order in which the AWS SDK for Go tries its sources, as
// aws-iam-authenticator does. The SDK's own config package cannot be used: it
// reads only the process's environment, and does not say what it chose.

// goSDKIdentity tries the environment first, unless a profile is given explicitly.
func (r *resolver) goSDKIdentity(p profile, explicit bool) (Root, error) {
	if file := r.variable("AWS_WEB_IDENTITY_TOKEN_FILE"); file.set && !explicit {
		if p.assumesRole() {
			r.note("the role of profile %q is not used, because the web identity in the environment wins", p.name)
		}
		return r.webIdentity(file, r.variable("AWS_ROLE_ARN"), r.variable("AWS_ROLE_SESSION_NAME"))
	}
	return r.goSDKProfile(p, nil)
}

// goSDKProfile returns the root that p leads to, and records the roles in order.
// Unlike the AWS CLI, the SDK assumes role_arn on top of whatever credentials the
// profile has, or else on top of the machine's.
func (r *resolver) goSDKProfile(p profile, visited []string) (root Root, err error) {
	isSet := func(name string) bool { return p.get(name).text != "" }
	keys := p.credentials
	if keys.get("aws_access_key_id").text == "" {
		keys = p.config
	}
	hasKeys, isSource := keys.get("aws_access_key_id").text != "", len(visited) > 0
	// An empty role_arn means none, unless the profile names a source for it. A
	// profile that is reached again gives its credentials, and not its role.
	namesSource := isSet("source_profile") || isSet("credential_source")
	hasRole := (isSet("role_arn") || namesSource && p.has("role_arn")) && !slices.Contains(visited, p.name)
	// The SDK refuses a web identity beside a source. The AWS CLI takes the former.
	usesSource := hasRole && !isSet("web_identity_token_file")

	switch {
	case usesSource && isSet("source_profile") && (!isSource || !hasKeys):
		visited = append(visited, p.name)
		var source profile
		if source, err = r.sourceProfile(p.get("source_profile"), visited); err == nil {
			root, err = r.goSDKProfile(source, visited)
		}
	case hasKeys:
		root, err = r.sectionKeys(p.name, keys)
	case usesSource && isSet("credential_source"):
		root, err = r.credentialSource(p, p.get("credential_source"))
	case isSet("web_identity_token_file"):
		return r.webIdentity(p.get("web_identity_token_file"), p.get("role_arn"), p.get("role_session_name"))
	case isSet("sso_role_name") || isSet("sso_account_id"):
		root, err = r.sso(p)
	case isSet("login_session"):
		root, err = r.login(p)
	case isSet("credential_process"):
		root, err = r.process(p)
	case isSet("sso_session") || isSet("sso_start_url"):
		root, err = r.sso(p) // which names the setting that is missing
	case isSet("aws_secret_access_key"):
		err = errSecretWithoutID(p)
	case isSource:
		from, _ := r.files.profile(visited[len(visited)-1])
		err = r.errEmptySource(from.get("source_profile"))
	case namesSource:
		err = p.get("source_profile").or(p.get("credential_source")).errorf("has no role_arn beside it").WithRemedy("add one, or remove the line")
	default:
		root, err = r.machineRoot(p)
	}
	if err != nil || !hasRole {
		return root, err
	}
	role, err := r.profileRole(p)
	r.result.Roles = append(r.result.Roles, role)
	return root, err
}
