//! The certificates that the replicas share in a Secret, and when each is renewed.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::serving::validity;
use super::{KeyPair, issue};

const HOUR: Duration = Duration::from_hours(1);
const CA_LIFETIME: Duration = Duration::from_hours(24 * 3650);
const SERVER_LIFETIME: Duration = Duration::from_hours(24 * 90);
/// Leaves a month to notice that renewal is failing.
const SERVER_RENEW_BEFORE: Duration = Duration::from_hours(24 * 30);
/// Longer than a serving certificate lives, so that none outlives its CA.
const CA_RENEW_BEFORE: Duration = Duration::from_hours(24 * 365);
/// Certificates start this early, for an API server whose clock is behind.
const CLOCK_SKEW: Duration = HOUR;
/// How long old CAs stay trusted after the serving certificate was issued.
const CA_OVERLAP: Duration = HOUR;

/// The CAs and the serving certificate, in PEM. Renewing the empty default makes a first set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CertBundle {
    /// Every CA to trust. The first one signs.
    pub ca_bundle: String,
    /// The private key of the CA that signs.
    pub ca_key: String,
    /// The serving certificate and its key.
    pub server: KeyPair,
}

impl CertBundle {
    /// A copy in which whatever is missing, broken or near expiry is replaced.
    ///
    /// A new CA goes in front of the old ones, so that the old and the new serving certificate are both
    /// trusted while replicas switch. The old CAs are dropped after `CA_OVERLAP`, if `is_in_use` says
    /// that the API server trusts the new certificate and is being served it.
    pub fn renewed(&self, host: &str, now: SystemTime, is_in_use: bool) -> Result<Self> {
        let is_valid_for = |pem: &str, margin| {
            validity(pem).is_some_and(|span| span.start <= now && now + margin < span.end)
        };
        let blocks = pem::parse_many(&self.ca_bundle).unwrap_or_default();
        let encode = |block| {
            pem::encode_config(block, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
        };
        let mut trusted: Vec<_> =
            blocks.iter().map(encode).filter(|ca| is_valid_for(ca, Duration::ZERO)).collect();

        let mut signer = KeyPair {
            certificate: trusted.first().cloned().unwrap_or_default(),
            key: self.ca_key.clone(),
        };
        if !(signer.key_matches_certificate() && is_valid_for(&signer.certificate, CA_RENEW_BEFORE))
        {
            signer = issue::ca(now - CLOCK_SKEW..now + CA_LIFETIME)?;
            trusted.insert(0, signer.certificate.clone());
        }

        let mut server = self.server.clone();
        let is_usable = server.key_matches_certificate()
            && server.is_trusted_by(signer.certificate.as_bytes(), host, now);
        if !(is_usable && is_valid_for(&server.certificate, SERVER_RENEW_BEFORE)) {
            server = issue::serving_certificate(
                &[host],
                now - CLOCK_SKEW..now + SERVER_LIFETIME,
                &signer,
            )?;
        } else if is_in_use
            && validity(&server.certificate)
                .is_some_and(|span| span.start + CLOCK_SKEW + CA_OVERLAP < now)
        {
            trusted.truncate(1);
        }
        Ok(Self { ca_bundle: trusted.concat(), ca_key: signer.key, server })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "poolguard.poolguard.svc";

    fn day(number: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_hours(24 * (20_000 + number))
    }

    fn first() -> CertBundle {
        CertBundle::default().renewed(HOST, day(0), false).unwrap()
    }

    fn trusts(bundle: &CertBundle, server: &CertBundle, now: SystemTime) -> bool {
        server.server.is_trusted_by(bundle.ca_bundle.as_bytes(), HOST, now)
    }

    #[test]
    fn the_certificate_is_renewed_a_month_early_under_the_same_ca() {
        let old = first();
        assert_eq!(old.renewed(HOST, day(59), true).unwrap(), old);
        let new = old.renewed(HOST, day(60), true).unwrap();
        assert_eq!(new.ca_bundle, old.ca_bundle);
        assert!(trusts(&old, &new, day(149)) && !trusts(&old, &old, day(91)));
    }

    #[test]
    fn both_cas_are_trusted_until_the_new_one_has_been_in_use_for_an_hour() {
        let old = first().renewed(HOST, day(3284), true).unwrap();
        let during = old.renewed(HOST, day(3285), true).unwrap();
        assert!(trusts(&during, &old, day(3285)) && trusts(&during, &during, day(3285)));
        assert!(!trusts(&old, &during, day(3285)));

        assert_eq!(during.renewed(HOST, day(3285) + HOUR, true).unwrap(), during);
        assert_eq!(during.renewed(HOST, day(3286), false).unwrap(), during);
        let after = during.renewed(HOST, day(3286), true).unwrap();
        assert!(trusts(&after, &during, day(3286)) && !trusts(&after, &old, day(3286)));
    }

    #[test]
    fn any_damage_is_repaired_in_one_step() {
        let (good, other) = (first(), first());
        for (damaged, now) in [
            (CertBundle { ca_bundle: "junk".into(), ..good.clone() }, day(1)),
            (CertBundle { ca_key: other.ca_key, ..good.clone() }, day(1)),
            (
                CertBundle {
                    server: KeyPair { key: other.server.key.clone(), ..good.server.clone() },
                    ..good.clone()
                },
                day(1),
            ),
            (CertBundle { server: other.server, ..good.clone() }, day(1)),
            (good.renewed("other.svc", day(0), false).unwrap(), day(1)),
            (good, day(5000)),
        ] {
            let repaired = damaged.renewed(HOST, now, false).unwrap();
            assert!(repaired.server.key_matches_certificate() && trusts(&repaired, &repaired, now));
            assert_eq!(repaired.renewed(HOST, now, false).unwrap(), repaired);
        }
    }
}
