"""Which sites of a program are its prior, and which its likelihood."""

from dataclasses import dataclass

from pdfbayes.errors import ModelError


@dataclass(frozen=True)
class Roles:
    """A program's sites by kind, and the role that follows for each term of its density.

    NumPyro counts a factor as observed, whatever it stands for, so its name decides here. A factor
    whose name does not say is the likelihood if nothing else is.

    Attributes
    ----------
    unnormalised
        Latent sites whose prior cannot be drawn from, and may be improper.
    unbounded
        Latent sites that range over all real numbers.
    """

    observed: tuple[str, ...]
    factors: tuple[str, ...]
    unnormalised: tuple[str, ...]
    unbounded: tuple[str, ...]

    @property
    def prior(self) -> tuple[str, ...]:
        """The terms that multiply the latent sites' own priors."""
        return tuple(name for name in self.observed + self.factors if "prior" in name.lower())

    @property
    def likelihood(self) -> tuple[str, ...]:
        """The terms that are known to be likelihood."""
        factors = [name for name in self.factors if name not in self.prior]
        known = [name for name in self.observed if name not in self.prior]
        known += [name for name in factors if "lik" in name.lower()]
        return tuple(known or factors)

    @property
    def unclear(self) -> tuple[str, ...]:
        """The factors that could be either."""
        return tuple(name for name in self.factors if name not in self.prior + self.likelihood)

    @property
    def is_normalised(self) -> bool:
        """Whether the prior is known to integrate to one."""
        return not (self.prior or self.unnormalised)

    def require_clear(self, purpose: str) -> None:
        """Raise a `ModelError` if a factor's role is unclear."""
        for name in self.unclear:
            raise ModelError(
                f"{purpose} needs the prior and the likelihood told apart, and the factor '{name}' "
                f"could be part of either. Rename it '{name}_prior' or '{name}_likelihood'."
            )
