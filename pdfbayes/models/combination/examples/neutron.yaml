# The neutron's lifetime, from eight measurements that disagree
model: combination

# The measurements that the Particle Data Group averages in its 2026 edition (CC BY 4.0), by first
# author. All use stored neutrons. With the 'pdg' extra, "data: S017T" reads the current list.
data:
  - {name: Musedinovic 2025, value: 877.82, stat: 0.22, sys: +0.20 -0.17}
  - {name: Ezhov 2018, value: 878.3, stat: 1.6, sys: 1.0}
  - {name: Pattie 2018, value: 877.7, stat: 0.7, sys: +0.4 -0.2}
  - {name: Serebrov 2018, value: 881.5, stat: 0.7, sys: 0.6}
  - {name: Arzumanov 2015, value: 880.2, total: 1.2}  # its error is not split
  - {name: Steyerl 2012, value: 882.5, stat: 1.4, sys: 1.5}
  - {name: Pichlmaier 2010, value: 880.7, stat: 1.3, sys: 1.2}
  - {name: Serebrov 2005, value: 878.5, stat: 0.7, sys: 0.3}
unit: s

# The relative uncertainty of each systematic or unsplit error, from 0 (least squares) to 1.
error_on_error: 0.5

seed: 0
