//! Which policy a command uses: the one that it is given, the installed one, or the built-in one.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use serde::Serialize;

use super::cluster::ClusterSource;
use super::dns_label;
use super::installed::{INSTALLED_NAME, Installation};
use crate::policy::Policy;
use crate::server::{parse_config_map, parse_paths};

#[derive(clap::Args)]
pub struct PolicyArguments {
    /// The placement policy, as a file or a folder of YAML or JSON; may be repeated [default: on a live cluster, the installed one; otherwise check and audit use the built-in one]
    #[arg(long, value_name = "PATH")]
    pub policy: Vec<PathBuf>,

    #[command(flatten)]
    pub install_namespace: InstallNamespace,
}

#[derive(clap::Args)]
pub struct InstallNamespace {
    /// The namespace that poolguard is installed in, which is exempt [default: where a live cluster has it, or poolguard]
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    poolguard_namespace: Option<String>,
}

/// A policy, and where it is from.
pub struct ChosenPolicy {
    /// `None` if none was given or could be read from the cluster.
    pub policy: Option<Policy>,
    pub origin: PolicyOrigin,
    pub install_namespace: String,
}

#[derive(Serialize)]
#[serde(tag = "source", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum PolicyOrigin {
    Files {
        paths: Vec<String>,
    },
    Installed {
        namespace: String,
        is_switched_off: bool,
    },
    BuiltIn {
        because: String,
    },
    /// None was given, and there was no cluster to ask.
    NotGiven,
    None {
        because: String,
    },
    /// It may be installed.
    Unreadable {
        because: String,
    },
}

impl InstallNamespace {
    pub fn within(&self, source: &ClusterSource<'_>) -> String {
        let named = self.poolguard_namespace.clone();
        named
            .or_else(|| Some(source.installation(None)?.namespace))
            .unwrap_or(INSTALLED_NAME.into())
    }
}

impl PolicyArguments {
    /// With no cluster: the built-in policy if no file is named. A bad one is a [`crate::policy::PolicyError`].
    pub fn load(&self) -> Result<Policy> {
        let mut policy = self.read_files()?.map_or_else(Policy::built_in, Ok)?;
        policy.exempt(
            self.install_namespace.poolguard_namespace.as_deref().unwrap_or(INSTALLED_NAME),
        );
        Ok(policy)
    }

    /// Opens the cluster, once the file is known to be good, and finds the policy to use with it.
    pub fn choose<'c>(
        &self,
        cluster: &'c super::ClusterArguments,
    ) -> Result<(ChosenPolicy, ClusterSource<'c>)> {
        let (from_file, source) = (self.read_files()?, cluster.open()?);
        let named = self.install_namespace.poolguard_namespace.as_deref();
        let mut chosen = match (&self.policy[..], source.installation(named)) {
            ([], Some(installation)) => installed(installation),
            (paths, installation) => ChosenPolicy {
                policy: from_file,
                origin: match paths {
                    [] => PolicyOrigin::NotGiven,
                    _ => PolicyOrigin::Files {
                        paths: paths.iter().map(|path| path.display().to_string()).collect(),
                    },
                },
                install_namespace: installation
                    .map_or(named.unwrap_or(INSTALLED_NAME).into(), |found| found.namespace),
            },
        };
        chosen.policy.iter_mut().for_each(|policy| policy.exempt(&chosen.install_namespace));
        Ok((chosen, source))
    }

    fn read_files(&self) -> Result<Option<Policy>> {
        (!self.policy.is_empty()).then(|| parse_paths(&self.policy)).transpose()
    }
}

fn installed(Installation { namespace, is_switched_on, config_map }: Installation) -> ChosenPolicy {
    let is_switched_off = is_switched_on == Some(false);
    let read = match config_map {
        Ok(Some(config_map)) => parse_config_map(&config_map).map(Some),
        Ok(None) if is_switched_on == Some(true) => Err(anyhow!("it does not exist")),
        Err(error) if !is_switched_off => Err(error),
        Ok(None) | Err(_) => Ok(None),
    };
    let origin = match &read {
        Ok(Some(_)) => PolicyOrigin::Installed { namespace: namespace.clone(), is_switched_off },
        Ok(None) => PolicyOrigin::None { because: "poolguard is not installed".into() },
        Err(error) => PolicyOrigin::Unreadable {
            because: format!(
                "the installed policy, ConfigMap {namespace}/{INSTALLED_NAME}, cannot be read: {error:#}"
            ),
        },
    };
    ChosenPolicy { policy: read.ok().flatten(), origin, install_namespace: namespace }
}

impl ChosenPolicy {
    /// For a command that needs one. The built-in policy never stands in for one that may be installed, since
    /// its all-clear would be false.
    pub fn or_built_in(self) -> Result<(Policy, PolicyOrigin, String)> {
        let (mut policy, origin) = match (self.policy, self.origin) {
            (Some(policy), origin) => (policy, origin),
            (None, PolicyOrigin::None { because }) => {
                (Policy::built_in()?, PolicyOrigin::BuiltIn { because })
            }
            (None, PolicyOrigin::Unreadable { because }) => {
                bail!("{because}. Name a file with --policy")
            }
            (None, _) => (
                Policy::built_in()?,
                PolicyOrigin::BuiltIn { because: "no --policy was given".into() },
            ),
        };
        policy.exempt(&self.install_namespace);
        Ok((policy, origin, self.install_namespace))
    }

    /// For a command that says what will happen, which a policy that is switched off has no part in.
    pub fn in_force(self) -> (Option<Policy>, PolicyOrigin) {
        match self.origin {
            PolicyOrigin::Installed { is_switched_off: true, .. } => {
                (None, PolicyOrigin::None { because: "poolguard is switched off".into() })
            }
            origin => (self.policy, origin),
        }
    }
}

impl fmt::Display for PolicyOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files { paths } => write!(f, "Policy: {}.", paths.join(", ")),
            Self::Installed { namespace, is_switched_off } => {
                let state = if *is_switched_off { " poolguard is switched off." } else { "" };
                write!(
                    f,
                    "Policy: the installed one, from ConfigMap {namespace}/{INSTALLED_NAME}.{state}"
                )
            }
            Self::NotGiven => f.write_str("Policy: none."),
            Self::BuiltIn { because } => write!(f, "Policy: the built-in one, since {because}."),
            Self::None { because } | Self::Unreadable { because } => {
                write!(f, "Policy: none, since {because}.")
            }
        }
    }
}
