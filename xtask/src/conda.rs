//! Installs conda-forge packages without a conda client.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use rattler::install::Installer;
use rattler::package_cache::PackageCache;
use rattler_conda_types::{
    Channel, ChannelConfig, MatchSpec, ParseStrictness, RepoDataRecord, Subdir,
};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};
use tokio::runtime::Runtime;

pub struct Conda {
    runtime: Runtime,
    channel: Channel,
    gateway: Gateway,
    packages: PackageCache,
}

impl Conda {
    pub fn new(downloads: &Path) -> Result<Self> {
        #[allow(deprecated, reason = "the other provider, aws-lc, is a far heavier build")]
        rustls::crypto::ring::default_provider()
            .install_default()
            .map_err(|_| anyhow!("a TLS provider is already installed"))?;
        let config = ChannelConfig::default_with_root_dir(downloads.to_owned());
        Ok(Self {
            runtime: Runtime::new()?,
            channel: Channel::from_str("conda-forge", &config)?,
            gateway: Gateway::builder().with_cache_dir(downloads.join("index")).finish(),
            packages: PackageCache::new(downloads.join("packages")),
        })
    }

    pub fn install(&self, packages: &[&str], prefix: &Path) -> Result<()> {
        self.runtime.block_on(async {
            let records = self.solve(packages).await?;
            let installer = Installer::new().with_package_cache(self.packages.clone());
            installer.install(prefix, records).await?;
            Ok(())
        })
    }

    async fn solve(&self, packages: &[&str]) -> Result<Vec<RepoDataRecord>> {
        let specs = packages
            .iter()
            .map(|package| MatchSpec::from_str(package, ParseStrictness::Strict))
            .collect::<Result<Vec<_>, _>>()?;
        let platform = Subdir::current().context("conda-forge does not support this platform")?;
        let available = self
            .gateway
            .query([self.channel.clone()], [platform, Subdir::NoArch], specs.clone())
            .recursive(true)
            .await?;
        let machine = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?;
        let task = SolverTask {
            specs,
            virtual_packages: machine.into_generic_virtual_packages().collect(),
            ..SolverTask::from_iter(&available.repodata)
        };
        Ok(resolvo::Solver.solve(task)?.records)
    }
}
